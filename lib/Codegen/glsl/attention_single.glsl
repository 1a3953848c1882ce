// Attention for a query or two, as in decoding, where a tile would be nearly empty. A workgroup takes
// QUERIES rows, which are the heads that share its keys, and reads each key once for them all. Teams of
// PARTS invocations each keep a running softmax over their share of the keys, four at a time, and
// are merged at the end. The hooks are those of attention.glsl.

const int TEAMS = THREADS / PARTS, FEATURE_VECTORS = (FEATURES + 3) / 4;
const int OWN_DEPTH = ((DEPTH + 3) / 4 + PARTS - 1) / PARTS, OWN_FEATURES = (FEATURE_VECTORS + PARTS - 1) / PARTS;

const int SUBGROUPS = THREADS / SUBGROUP_SIZE;
shared float groupLargest[QUERIES][SUBGROUPS], groupTotals[QUERIES][SUBGROUPS];
shared vec4 groupSums[QUERIES][SUBGROUPS * FEATURE_VECTORS];

#define PART (THREAD % PARTS)

struct Softmax {
  float largest, total;
  vec4 sums[OWN_FEATURES];
};

float weightOf(float score, float largest) {
  // Precise, or a driver may scale before it subtracts, which overflows at finfo.min.
  precise float shifted = minus(score, largest);
  return exponential(shifted);
}

void raiseLargest(inout Softmax softmax, float largest) {
  float rescale = weightOf(softmax.largest, largest);
  softmax.largest = largest;
  softmax.total *= rescale;
  [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
    softmax.sums[i] *= rescale;
}

void addKeys(inout Softmax softmax, vec4 scores, bvec4 counts, vec4 values[4][OWN_FEATURES]) {
  scores = mix(vec4(-infinity()), scores, counts);
  raiseLargest(softmax, largerOf(softmax.largest, largestLane(scores)));
  [[unroll]] for (int lane = 0; lane < 4; ++lane) {
    float weight = weightOf(scores[lane], softmax.largest);
    softmax.total += weight;
    [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
      softmax.sums[i] = mix(softmax.sums[i], softmax.sums[i] + weight * values[lane][i], bvec4(counts[lane]));
  }
}

void shareSubgroups(int row, Softmax softmax) {
  float largest = softmax.largest;
  [[unroll]] for (uint distance = PARTS; distance < SUBGROUP_SIZE; distance *= 2)
    largest = largerOf(largest, subgroupShuffleXor(largest, distance));
  raiseLargest(softmax, largest);
  [[unroll]] for (uint distance = PARTS; distance < SUBGROUP_SIZE; distance *= 2) {
    softmax.total += subgroupShuffleXor(softmax.total, distance);
    [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
      softmax.sums[i] += subgroupShuffleXor(softmax.sums[i], distance);
  }
  if (gl_SubgroupInvocationID == 0) {
    groupLargest[row][gl_SubgroupID] = largest;
    groupTotals[row][gl_SubgroupID] = softmax.total;
  }
  [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
    if (gl_SubgroupInvocationID < PARTS && PART + i * PARTS < FEATURE_VECTORS)
      groupSums[row][gl_SubgroupID * FEATURE_VECTORS + PART + i * PARTS] = softmax.sums[i];
}

void finishVector(int batch, int query, int row, int vector) {
  float largest = groupLargest[row][0], total = 0.0;
  [[unroll]] for (int other = 1; other < SUBGROUPS; ++other)
    largest = largerOf(largest, groupLargest[row][other]);
  vec4 sum = vec4(0.0);
  [[unroll]] for (int other = 0; other < SUBGROUPS; ++other) {
    float weight = weightOf(groupLargest[row][other], largest);
    total += weight * groupTotals[row][other];
    sum += weight * groupSums[row][other * FEATURE_VECTORS + vector];
  }
  finishSoftmax(batch, query, vector, sum, largest, total);
}

void main() {
  int tiles = (ROWS_END - ROWS_BEGIN + QUERIES - 1) / QUERIES;
  int batch = BATCH_BEGIN + WORKGROUP / tiles, first = ROWS_BEGIN + WORKGROUP % tiles * QUERIES;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.

  vec4 own[QUERIES][OWN_DEPTH];
  Softmax softmaxes[QUERIES];
  int queries[QUERIES], seen[QUERIES], mostSeen = 0;
  [[unroll]] for (int row = 0; row < QUERIES; ++row) {
    queries[row] = min(first + row, ROWS_END - 1);
    [[unroll]] for (int i = 0; i < OWN_DEPTH; ++i)
      own[row][i] = (PART + i * PARTS) * 4 < DEPTH ? loadQuery(batch, queries[row], PART + i * PARTS) : vec4(0.0);
    // A finite start keeps masked keys from making -inf - -inf.
    softmaxes[row].largest = uintBitsToFloat(0xff7fffffu);
    softmaxes[row].total = 0.0;
    [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
      softmaxes[row].sums[i] = vec4(0.0);
#if LIMITS_KEYS
    seen[row] = keyLimit(batch, queries[row]);
#else
    seen[row] = KEYS;
#endif
    mostSeen = max(mostSeen, seen[row]);
  }

  for (int round = 0; round * 4 * TEAMS < mostSeen; ++round) {
    int vector = round * TEAMS + THREAD / PARTS;
    vec4 keys[4][OWN_DEPTH], values[4][OWN_FEATURES];
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {
      // Past the end the last key stands in, with a weight of zero: loads without branches overlap.
      int key = min(vector * 4 + lane, mostSeen - 1);
      [[unroll]] for (int i = 0; i < OWN_DEPTH; ++i)
        keys[lane][i] = DEPTH % (4 * PARTS) == 0 || (PART + i * PARTS) * 4 < DEPTH
                            ? loadKey(batch, key, PART + i * PARTS) : vec4(0.0);
      [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
        values[lane][i] = loadValue(batch, key, min(PART + i * PARTS, FEATURE_VECTORS - 1));
    }
    [[unroll]] for (int row = 0; row < QUERIES; ++row) {
      vec4 dots = vec4(0.0);
      [[unroll]] for (int lane = 0; lane < 4; ++lane)
        [[unroll]] for (int i = 0; i < OWN_DEPTH; ++i)
          dots[lane] += dot(own[row][i], keys[lane][i]);
      [[unroll]] for (uint distance = 1; distance < PARTS; distance *= 2)
        dots += subgroupShuffleXor(dots, distance);
      addKeys(softmaxes[row], score(batch, queries[row], min(vector, (mostSeen - 1) / 4), dots),
              lessThan(vector * 4 + ivec4(0, 1, 2, 3), ivec4(seen[row])), values);
    }
  }

  [[unroll]] for (int row = 0; row < QUERIES; ++row)
    shareSubgroups(row, softmaxes[row]);
  barrier();
  for (int item = THREAD; item < QUERIES * FEATURE_VECTORS; item += THREADS) {
    int row = item / FEATURE_VECTORS, vector = item % FEATURE_VECTORS;
    if (first + row < ROWS_END && vector >= COLUMNS_BEGIN / 4 && vector * 4 < COLUMNS_END)
      finishVector(batch, first + row, row, vector);
  }
}
