// attention.glsl with operands, scores and sums all in fragments. A subgroup keeps the running softmax
// of FRAGMENTS_M * 16 queries, and takes FRAGMENTS_N * 16 keys at a time, in turn with GROUPS_K others.

const int GROUPS_M = THREADS / 32 / GROUPS_K, LINES = 2 * FRAGMENTS_M, TILE_KEYS = FRAGMENTS_N * 16;
const int DEPTH_BLOCKS = (DEPTH + 31) / 32, FEATURE_BLOCKS = (FEATURES + 63) / 64;

#if GROUPS_K > 1
// The largest score and the total weight of each query, in each turn.
shared vec2 softmaxes[GROUPS_K][TILE_QUERIES];
#endif

int batch;
uvec4 queryChunks[FRAGMENTS_M][DEPTH_BLOCKS][2], keyChunks[FRAGMENTS_N][DEPTH_BLOCKS][2];
uvec4 valueChunks[FRAGMENTS_N][FEATURE_BLOCKS][4];
Sums dots[FRAGMENTS_M][FRAGMENTS_N], sums[FRAGMENTS_M][FEATURE_BLOCKS * 4];
float largest[LINES], total[LINES];

// Within the tile.
int queryOf(int line) { return (int(gl_SubgroupID % GROUPS_M) * LINES + line) * 8 + QUAD; }
bool hasDepth(int chunk) { return DEPTH % 32 == 0 || chunk * 8 < DEPTH; }

// Precise, or a driver may scale before it subtracts, which overflows at finfo.min.
vec4 weightsOf(vec4 scores, float most) {
  precise vec4 shifted = minus(scores, vec4(most));
  return exponential(shifted);
}

// Past the end the last key stands in: loads without branches overlap.
void fetchKeys(int firstKey) {
  [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j)
    [[unroll]] for (int block = 0; block < DEPTH_BLOCKS; ++block)
      [[unroll]] for (int line = 0; line < 2; ++line) {
        int key = min(firstKey + j * 16 + columnOf(line), KEYS - 1), chunk = block * 4 + QUARTER;
        keyChunks[j][block][line] = hasDepth(chunk) ? loadKey(batch, key, chunk) : uvec4(0);
      }
}

// An invocation takes the four keys whose weights it will hold, and its quad's eight of 64 features.
void fetchValues(int firstKey) {
  [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j)
    [[unroll]] for (int block = 0; block < FEATURE_BLOCKS; ++block)
      [[unroll]] for (int lane = 0; lane < 4; ++lane) {
        int key = firstKey + j * 16 + QUARTER * 4 + lane, chunk = block * 8 + QUAD;
        bool exists = (WHOLE_KEYS || key < KEYS) && (FEATURES % 64 == 0 || chunk * 8 < FEATURES);
        valueChunks[j][block][lane] = exists ? loadValue(batch, key, chunk) : uvec4(0);
      }
}

void multiplyKeys() {
  [[unroll]] for (int i = 0; i < FRAGMENTS_M; ++i)
    [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j) {
      dots[i][j] = Sums(0.0);
      [[unroll]] for (int part = 0; part < 2 * DEPTH_BLOCKS; ++part) {
        Lhs lhs;
        Rhs rhs;
        fill(lhs, shareOf(queryChunks[i][part / 2], part % 2))
        fill(rhs, shareOf(keyChunks[j][part / 2], part % 2))
        dots[i][j] = coopMatMulAdd(lhs, rhs, dots[i][j]);
      }
    }
}

void weigh(int line, int query, int firstKey, out uvec2 weights[FRAGMENTS_N]) {
  vec4 scores[FRAGMENTS_N];
  float most = largest[line];
  [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j) {
    int vector = (firstKey >> 2) + j * 4 + QUARTER;
    scores[j] = score(batch, query, WHOLE_KEYS ? vector : min(vector, (KEYS - 1) >> 2), rowOf(dots[line / 2][j], line % 2));
    scores[j] = WHOLE_KEYS || vector * 4 < KEYS ? scores[j] : vec4(-infinity());
    most = largerOf(most, largestLane(scores[j]));
  }
  most = largerOf(most, subgroupShuffleXor(most, 1u));
  most = largerOf(most, subgroupShuffleXor(most, 2u));
  float rescale = weightsOf(vec4(largest[line]), most).x;
  largest[line] = most;
  total[line] *= rescale;
  [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j) {
    vec4 own = weightsOf(scores[j], most);
    total[line] += (own.x + own.y) + (own.z + own.w);
    weights[j] = narrowToHalves(own);
  }
  [[unroll]] for (int j = 0; j < 4 * FEATURE_BLOCKS; ++j)
    [[unroll]] for (int element = 0; element < 4; ++element)
      sums[line / 2][j][line % 2 * 4 + element] *= rescale;
}

void multiplyValues(int i, uvec2 upper[FRAGMENTS_N], uvec2 lower[FRAGMENTS_N]) {
  [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j) {
    Lhs lhs;
    fill(lhs, uvec4(upper[j], lower[j]))
    [[unroll]] for (int pair = 0; pair < 4 * FEATURE_BLOCKS; ++pair) {
      Rhs rhs;
      [[unroll]] for (int element = 0; element < 8; ++element)
        rhs[element] = unpackFloat2x16(valueChunks[j][pair / 4][element % 4][pair % 4])[element / 4];
      sums[i][pair] = coopMatMulAdd(lhs, rhs, sums[i][pair]);
    }
  }
}

// By that order of the values, an invocation has sixteen neighbours of each 64 features.
float factors[LINES];
vec4 sumsOf(int vector) {
  int line = vector / (4 * FEATURE_BLOCKS), pair = vector / 4 % FEATURE_BLOCKS * 4 + vector % 2 * 2;
  vec4 first = rowOf(sums[line / 2][pair], line % 2), second = rowOf(sums[line / 2][pair + 1], line % 2);
  return (vector % 4 < 2 ? vec4(first.xz, second.xz) : vec4(first.yw, second.yw)) * factors[line];
}

#if GROUPS_K > 1
vec2 wholeSoftmax(int query) {
  vec2 whole = vec2(softmaxes[0][query].x, 0.0);
  [[unroll]] for (int turn = 1; turn < GROUPS_K; ++turn)
    whole.x = largerOf(whole.x, softmaxes[turn][query].x);
  [[unroll]] for (int turn = 0; turn < GROUPS_K; ++turn)
    whole.y += softmaxes[turn][query].y * weightsOf(softmaxes[turn][query].xxxx, whole.x).x;
  return whole;
}
#endif

void finishQueries(int firstQuery) {
  [[unroll]] for (int line = 0; line < LINES; ++line) {
    total[line] += subgroupShuffleXor(total[line], 1u);
    total[line] += subgroupShuffleXor(total[line], 2u);
    factors[line] = 1.0;
  }
#if GROUPS_K > 1
  [[unroll]] for (int line = 0; line < LINES; ++line)
    if (QUARTER == 0)
      softmaxes[TURN][queryOf(line)] = vec2(largest[line], total[line]);
  barrier();
  [[unroll]] for (int line = 0; line < LINES; ++line)
    factors[line] = weightsOf(vec4(largest[line]), wholeSoftmax(queryOf(line)).x).x;
#endif
  addTurns(false);
  [[unroll]] for (int own = 0; own < OWN_VECTORS; ++own) {
    uint number = own * GROUPS_K + TURN;
    int line = int(number / (4 * FEATURE_BLOCKS)), query = firstQuery + queryOf(line);
    int vector = int(number / 4 % FEATURE_BLOCKS * 16 + number % 4) + QUARTER * 4;
#if GROUPS_K > 1
    vec2 softmax = wholeSoftmax(queryOf(line));
#else
    vec2 softmax = vec2(largest[line], total[line]);
#endif
    if (query < ROWS_END && vector * 4 >= COLUMNS_BEGIN && vector * 4 < COLUMNS_END)
      finishSoftmax(batch, query, vector, ownSums[own], softmax.x, softmax.y);
  }
}

void main() {
  int tiles = (ROWS_END - ROWS_BEGIN + TILE_QUERIES - 1) / TILE_QUERIES;
  batch = BATCH_BEGIN + WORKGROUP / tiles;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  // Under a causal mask the last queries have the most work, so they start first.
  int firstQuery = ROWS_BEGIN + (tiles - 1 - WORKGROUP % tiles) * TILE_QUERIES;

  int queries[LINES], seen = LIMITS_KEYS != 0 ? 0 : KEYS;
  [[unroll]] for (int line = 0; line < LINES; ++line) {
    queries[line] = min(firstQuery + queryOf(line), ROWS_END - 1);
    [[unroll]] for (int block = 0; block < DEPTH_BLOCKS; ++block)
      queryChunks[line / 2][block][line % 2] =
          hasDepth(block * 4 + QUARTER) ? loadQuery(batch, queries[line], block * 4 + QUARTER) : uvec4(0);
    // A finite start keeps a block of masked keys from making -inf - -inf.
    largest[line] = uintBitsToFloat(0xff7fffffu);
    total[line] = 0.0;
    [[unroll]] for (int j = 0; j < 4 * FEATURE_BLOCKS; ++j)
      sums[line / 2][j] = Sums(0.0);
#if LIMITS_KEYS
    seen = max(seen, keyLimit(batch, queries[line]));
#endif
  }
  [[unroll]] for (uint distance = 4; distance < 32 * LIMITS_KEYS; distance *= 2)
    seen = max(seen, subgroupShuffleXor(seen, distance));

  if (KEYS > 0)
    fetchKeys(TURN * TILE_KEYS);
  [[dont_unroll]] for (int firstKey = TURN * TILE_KEYS; firstKey < seen; firstKey += GROUPS_K * TILE_KEYS) {
    fetchValues(firstKey);
    multiplyKeys();
    fetchKeys(firstKey + GROUPS_K * TILE_KEYS);
    [[unroll]] for (int i = 0; i < FRAGMENTS_M; ++i) {
      uvec2 upper[FRAGMENTS_N], lower[FRAGMENTS_N];
      weigh(2 * i, queries[2 * i], firstKey, upper);
      weigh(2 * i + 1, queries[2 * i + 1], firstKey, lower);
      multiplyValues(i, upper, lower);
    }
  }
  finishQueries(firstQuery);
}
