// GROUPS_K subgroups share each part of a tile, and each has summed some of its terms. An invocation holds
// VECTORS vectors of such sums, and finishes those whose number is `own * GROUPS_K + TURN`.

#define TURN (GROUPS_K == 1 ? 0 : int(gl_SubgroupID / (THREADS / 32 / GROUPS_K)))
const int OWN_VECTORS = (VECTORS + GROUPS_K - 1) / GROUPS_K;

#if SHARED_VECTORS > 0
shared uvec4 exchange[SHARED_VECTORS];
#endif
vec4 ownSums[OWN_VECTORS];

vec4 sumsOf(int vector);

bool finishes(int own) { return VECTORS % GROUPS_K == 0 || own * GROUPS_K + TURN < VECTORS; }

// Fills ownSums, adding in a fixed order, BAND vectors at a time.
void addTurns(bool exchangeIsInUse) {
#if GROUPS_K == 1
  [[unroll]] for (int vector = 0; vector < VECTORS; ++vector)
    ownSums[vector] = sumsOf(vector);
#else
  const int PEERS = THREADS / GROUPS_K;
  [[unroll]] for (int first = 0; first < VECTORS; first += BAND) {
    if (first > 0 || exchangeIsInUse)
      barrier();
    // With min() in an index, NVIDIA's compiler would keep the sums in memory.
    [[unroll]] for (int i = 0; i < BAND; ++i)
      if (first + i < VECTORS)
        exchange[i * THREADS + THREAD] = floatBitsToUint(sumsOf(first + i));
    barrier();
    [[unroll]] for (int own = 0; own < OWN_VECTORS; ++own) {
      int i = own * GROUPS_K + TURN - first;
      if ((own + 1) * GROUPS_K > first && own * GROUPS_K < first + BAND && i >= 0 && i < BAND) {
        int at = i * THREADS + THREAD - TURN * PEERS;
        ownSums[own] = uintBitsToFloat(exchange[at]);
        [[unroll]] for (int turn = 1; turn < GROUPS_K; ++turn)
          ownSums[own] += uintBitsToFloat(exchange[at + turn * PEERS]);
      }
    }
  }
#endif
}
