// The two products of attention.glsl on cooperative matrices. Subgroups deal out the fragments of each
// result, which passes through shared memory because a fragment's layout is opaque.

#define Chunk uvec4
const int CHUNK = 8;

#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>

const int SUBGROUPS = THREADS / SUBGROUP_SIZE, WEIGHT_PITCH = TILE_KEYS / 4 + 2;

shared uvec4 queries[TILE_QUERIES * DEPTH_PITCH], keys[TILE_KEYS * DEPTH_PITCH];
shared uvec4 values[TILE_KEYS * FEATURE_PITCH];
shared uvec2 weightTile[TILE_QUERIES * WEIGHT_PITCH];
shared vec4 results[TILE_QUERIES * RESULT_PITCH];

void multiplyKeys() {
  const int ACROSS = TILE_KEYS / FRAGMENT_N, FRAGMENTS = TILE_QUERIES / FRAGMENT_M * ACROSS;
  [[unroll]] for (int i = 0; i < (FRAGMENTS + SUBGROUPS - 1) / SUBGROUPS; ++i) {
    int fragment = int(gl_SubgroupID) + i * SUBGROUPS;
    int m = fragment / ACROSS * FRAGMENT_M, n = fragment % ACROSS * FRAGMENT_N;
    if (FRAGMENTS % SUBGROUPS == 0 || fragment < FRAGMENTS) {
      Sums sums = Sums(0.0);
      [[unroll]] for (int chunk = 0; chunk < DEPTH_CHUNKS; chunk += FRAGMENT_K / 8) {
        Lhs lhs;
        Rhs rhs;
        coopMatLoad(lhs, queries, m * DEPTH_PITCH + chunk, DEPTH_PITCH, gl_CooperativeMatrixLayoutRowMajor);
        coopMatLoad(rhs, keys, n * DEPTH_PITCH + chunk, DEPTH_PITCH, gl_CooperativeMatrixLayoutColumnMajor);
        sums = coopMatMulAdd(lhs, rhs, sums);
      }
      coopMatStore(sums, results, m * RESULT_PITCH + n / 4, RESULT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
    }
  }
  barrier();
}

vec4 dotsAt(int line, int vector) { return results[line * RESULT_PITCH + vector]; }

void setWeights(int line, int vector, vec4 weights) { weightTile[line * WEIGHT_PITCH + vector] = narrowToHalves(weights); }

void multiplyValues() {
  const int ACROSS = FEATURE_CHUNKS * 8 / FRAGMENT_N, FRAGMENTS = TILE_QUERIES / FRAGMENT_M * ACROSS;
  [[unroll]] for (int i = 0; i < (FRAGMENTS + SUBGROUPS - 1) / SUBGROUPS; ++i) {
    int fragment = int(gl_SubgroupID) + i * SUBGROUPS;
    int m = fragment / ACROSS * FRAGMENT_M, n = fragment % ACROSS * FRAGMENT_N;
    if (FRAGMENTS % SUBGROUPS == 0 || fragment < FRAGMENTS) {
      Sums sums = Sums(0.0);
      [[unroll]] for (int key = 0; key < TILE_KEYS; key += FRAGMENT_K) {
        Lhs lhs;
        Rhs rhs;
        coopMatLoad(lhs, weightTile, m * WEIGHT_PITCH + key / 4, WEIGHT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
        coopMatLoad(rhs, values, key * FEATURE_PITCH + n / 8, FEATURE_PITCH, gl_CooperativeMatrixLayoutRowMajor);
        sums = coopMatMulAdd(lhs, rhs, sums);
      }
      coopMatStore(sums, results, m * RESULT_PITCH + n / 4, RESULT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
    }
  }
  barrier();
}

vec4 weightedAt(int line, int vector) { return results[line * RESULT_PITCH + vector]; }

// The barrier after the next block is stashed comes before `results` is written again.
void finishBlock() {}
