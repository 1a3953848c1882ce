// Attention for one query to a workgroup, as in decoding, where a tile would be nearly empty. Teams of
// PARTS invocations each keep a running softmax over their share of the keys, four at a time, and
// are merged at the end. The hooks are those of attention.glsl.

const int TEAMS = THREADS / PARTS, FEATURE_VECTORS = (FEATURES + 3) / 4;
const int OWN_DEPTH = ((DEPTH + 3) / 4 + PARTS - 1) / PARTS, OWN_FEATURES = (FEATURE_VECTORS + PARTS - 1) / PARTS;

const int SUBGROUPS = THREADS / SUBGROUP_SIZE;
shared float groupLargest[SUBGROUPS], groupTotals[SUBGROUPS];
shared vec4 groupSums[SUBGROUPS * FEATURE_VECTORS];

float weightOf(float score, float largest) {
  // Precise, or a driver may scale before it subtracts, which overflows at finfo.min.
  precise float shifted = minus(score, largest);
  return exponential(shifted);
}

void main() {
  int queries = ROWS_END - ROWS_BEGIN;
  int batch = BATCH_BEGIN + WORKGROUP / queries, query = ROWS_BEGIN + WORKGROUP % queries;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  int team = THREAD / PARTS, part = THREAD % PARTS;

  vec4 own[OWN_DEPTH], sums[OWN_FEATURES];
  [[unroll]] for (int i = 0; i < OWN_DEPTH; ++i)
    own[i] = (part + i * PARTS) * 4 < DEPTH ? loadQuery(batch, query, part + i * PARTS) : vec4(0.0);
  [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
    sums[i] = vec4(0.0);
  // A finite start keeps masked keys from making -inf - -inf.
  float largest = uintBitsToFloat(0xff7fffffu), total = 0.0;

#if LIMITS_KEYS
  int seen = keyLimit(batch, query);
#else
  int seen = KEYS;
#endif
  for (int round = 0; round * 4 * TEAMS < seen; ++round) {
    int vector = round * TEAMS + team;
    vec4 dots = vec4(0.0), values[4][OWN_FEATURES];
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {
      // Past the end the last key stands in, with a weight of zero: loads without branches overlap.
      int key = min(vector * 4 + lane, seen - 1);
      [[unroll]] for (int i = 0; i < OWN_DEPTH; ++i)
        if (DEPTH % (4 * PARTS) == 0 || (part + i * PARTS) * 4 < DEPTH)
          dots[lane] += dot(own[i], loadKey(batch, key, part + i * PARTS));
      [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
        values[lane][i] = loadValue(batch, key, min(part + i * PARTS, FEATURE_VECTORS - 1));
    }
    [[unroll]] for (uint distance = 1; distance < PARTS; distance *= 2)
      dots += subgroupShuffleXor(dots, distance);
    vec4 scores = score(batch, query, min(vector, (seen - 1) / 4), dots);
    bvec4 counts = lessThan(vector * 4 + ivec4(0, 1, 2, 3), ivec4(seen));
    scores = mix(vec4(-infinity()), scores, counts);

    float newLargest = largerOf(largest, largestLane(scores));
    float rescale = weightOf(largest, newLargest);
    largest = newLargest;
    total *= rescale;
    [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
      sums[i] *= rescale;
    [[unroll]] for (int lane = 0; lane < 4; ++lane) {
      float weight = weightOf(scores[lane], largest);
      total += weight;
      [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i)
        sums[i] = mix(sums[i], sums[i] + weight * values[lane][i], bvec4(counts[lane]));
    }
  }

  float ownLargest = largest;
  [[unroll]] for (uint distance = PARTS; distance < SUBGROUP_SIZE; distance *= 2)
    largest = largerOf(largest, subgroupShuffleXor(largest, distance));
  float rescale = weightOf(ownLargest, largest);
  total *= rescale;
  [[unroll]] for (uint distance = PARTS; distance < SUBGROUP_SIZE; distance *= 2)
    total += subgroupShuffleXor(total, distance);
  if (gl_SubgroupInvocationID == 0) {
    groupLargest[gl_SubgroupID] = largest;
    groupTotals[gl_SubgroupID] = total;
  }
  [[unroll]] for (int i = 0; i < OWN_FEATURES; ++i) {
    sums[i] *= rescale;
    [[unroll]] for (uint distance = PARTS; distance < SUBGROUP_SIZE; distance *= 2)
      sums[i] += subgroupShuffleXor(sums[i], distance);
    if (gl_SubgroupInvocationID < PARTS && part + i * PARTS < FEATURE_VECTORS)
      groupSums[gl_SubgroupID * FEATURE_VECTORS + part + i * PARTS] = sums[i];
  }
  barrier();

  for (int vector = COLUMNS_BEGIN / 4 + THREAD; vector * 4 < COLUMNS_END; vector += THREADS) {
    [[unroll]] for (int other = 0; other < SUBGROUPS; ++other)
      largest = largerOf(largest, groupLargest[other]);
    vec4 sum = vec4(0.0);
    total = 0.0;
    [[unroll]] for (int other = 0; other < SUBGROUPS; ++other) {
      float weight = weightOf(groupLargest[other], largest);
      total += weight * groupTotals[other];
      sum += weight * groupSums[other * FEATURE_VECTORS + vector];
    }
    finishSoftmax(batch, query, vector, sum, largest, total);
  }
}
