// A matrix product or implicit-GEMM convolution on cooperative matrices: halves in, float sums.
//
// Hooks: loadLhs and loadRhs(batch, line, step) give a chunk of eight halves. It runs along the inner
// axis, and `step` counts chunks; or, for an operand that is ACROSS, along its rows or columns, and
// `line` counts chunks. loadEarly(batch, row, vector, early) and finish(batch, row, vector, sums, early)
// run the epilogue and store.
//
// Subgroups divide the tile GROUPS_M by GROUPS_N. GROUPS_K of them share each part and take turns along
// the inner axis: split-K with no second dispatch, summed in a fixed order.

#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>

const int FRAGMENTS_M = TILE_M / GROUPS_M / FRAGMENT_M, FRAGMENTS_N = TILE_N / GROUPS_N / FRAGMENT_N;
// An operand's tile is lines of chunks as they were loaded. The extra chunk avoids bank conflicts.
const int LHS_WIDTH = (LHS_ACROSS ? TILE_M : TILE_K) / 8, LHS_PITCH = LHS_WIDTH + 1;
const int RHS_WIDTH = (RHS_ACROSS ? TILE_N : TILE_K) / 8, RHS_PITCH = RHS_WIDTH + 1;
const int LHS_CHUNKS = TILE_M * TILE_K / 8, LHS_FETCHES = (LHS_CHUNKS + THREADS - 1) / THREADS;
const int RHS_CHUNKS = TILE_N * TILE_K / 8, RHS_FETCHES = (RHS_CHUNKS + THREADS - 1) / THREADS;
const int RHS_START = LHS_CHUNKS / LHS_WIDTH * LHS_PITCH;
const int SLAB_SIZE = RHS_START + RHS_CHUNKS / RHS_WIDTH * RHS_PITCH;

shared uvec4 tiles[SHARED_VECTORS];

uvec4 lhsChunks[LHS_FETCHES], rhsChunks[RHS_FETCHES];

void fetch(int batch, int firstRow, int firstColumn, int firstStep) {
  [[unroll]] for (int i = 0; i < LHS_FETCHES; ++i) {
    int line = placeOf(i, LHS_WIDTH).x, chunk = placeOf(i, LHS_WIDTH).y;
    int row = LHS_ACROSS ? firstRow / 8 + chunk : firstRow + line;
    int step = LHS_ACROSS ? firstStep + line : firstStep / 8 + chunk;
    lhsChunks[i] = uvec4(0);
    if ((LHS_CHUNKS % THREADS == 0 || THREAD + i * THREADS < LHS_CHUNKS) &&
        (WHOLE_ROWS || row * (LHS_ACROSS ? 8 : 1) < ROWS_END) &&
        (WHOLE_INNER || step * (LHS_ACROSS ? 1 : 8) < INNER))
      lhsChunks[i] = loadLhs(batch, row, step);
  }
  [[unroll]] for (int i = 0; i < RHS_FETCHES; ++i) {
    int line = placeOf(i, RHS_WIDTH).x, chunk = placeOf(i, RHS_WIDTH).y;
    int column = RHS_ACROSS ? firstColumn / 8 + chunk : firstColumn + line;
    int step = RHS_ACROSS ? firstStep + line : firstStep / 8 + chunk;
    rhsChunks[i] = uvec4(0);
    if ((RHS_CHUNKS % THREADS == 0 || THREAD + i * THREADS < RHS_CHUNKS) &&
        (WHOLE_COLUMNS || column * (RHS_ACROSS ? 8 : 1) < COLUMNS_END) &&
        (WHOLE_INNER || step * (RHS_ACROSS ? 1 : 8) < INNER))
      rhsChunks[i] = loadRhs(batch, column, step);
  }
}

void stash(int start) {
  [[unroll]] for (int i = 0; i < LHS_FETCHES; ++i) {
    ivec2 place = placeOf(i, LHS_WIDTH);
    if (LHS_CHUNKS % THREADS == 0 || THREAD + i * THREADS < LHS_CHUNKS)
      tiles[start + place.x * LHS_PITCH + place.y] = lhsChunks[i];
  }
  [[unroll]] for (int i = 0; i < RHS_FETCHES; ++i) {
    ivec2 place = placeOf(i, RHS_WIDTH);
    if (RHS_CHUNKS % THREADS == 0 || THREAD + i * THREADS < RHS_CHUNKS)
      tiles[start + RHS_START + place.x * RHS_PITCH + place.y] = rhsChunks[i];
  }
}

// The sums pass through shared memory a band of rows at a time, so that any epilogue can follow.
const int BAND_ROWS = BAND_FRAGMENTS * GROUPS_M * FRAGMENT_M, VECTORS = TILE_N / 4, PITCH = VECTORS + 2;
const int OWN_VECTORS = (BAND_ROWS * VECTORS + THREADS - 1) / THREADS;
// Whether there are registers to hold the first band's loads while the product is computed.
const bool LOADS_FIRST = OWN_VECTORS <= 2;

float early[OWN_VECTORS][EARLY_LOADS];

// Past an edge it loads the last again: loads without branches overlap.
void loadBand(int batch, int firstRow, int firstColumn) {
  [[unroll]] for (int i = 0; i < OWN_VECTORS; ++i) {
    int row = firstRow + placeOf(i, VECTORS).x, vector = firstColumn / 4 + placeOf(i, VECTORS).y;
    loadEarly(batch, WHOLE_ROWS && BAND_ROWS * VECTORS % THREADS == 0 ? row : min(row, ROWS_END - 1),
              WHOLE_COLUMNS ? vector : min(vector, (COLUMNS_END - 1) / 4), early[i]);
  }
}

void main() {
  ivec3 origin = originOfTile();
  int batch = origin.x, firstRow = origin.y, firstColumn = origin.z;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  int groupN = int(gl_SubgroupID % GROUPS_N), groupM = int(gl_SubgroupID / GROUPS_N % GROUPS_M);
  int turn = int(gl_SubgroupID / (GROUPS_N * GROUPS_M));

  Sums sums[FRAGMENTS_M][FRAGMENTS_N];
  [[unroll]] for (int i = 0; i < FRAGMENTS_M; ++i)
    [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j)
      sums[i][j] = Sums(0.0);

  // Each slab is fetched while the one before it is multiplied.
  int slabs = (INNER + TILE_K - 1) / TILE_K;
  if (slabs > 0)
    fetch(batch, firstRow, firstColumn, 0);
  if (LOADS_FIRST)
    loadBand(batch, firstRow, firstColumn);
  [[dont_unroll]] for (int slab = 0; slab < slabs; ++slab) {
    int start = (slab & (SLABS_KEPT - 1)) * SLAB_SIZE;
    stash(start);
    barrier();
    if (slab + 1 < slabs)
      fetch(batch, firstRow, firstColumn, (slab + 1) * TILE_K);
    [[unroll]] for (int step = 0; step < TILE_K / FRAGMENT_K / GROUPS_K; ++step) {
      int k = (step * GROUPS_K + turn) * FRAGMENT_K;
      Rhs rhs[FRAGMENTS_N];
      [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j) {
        int n = (groupN * FRAGMENTS_N + j) * FRAGMENT_N;
        coopMatLoad(rhs[j], tiles, start + RHS_START + (RHS_ACROSS ? k * RHS_PITCH + n / 8 : n * RHS_PITCH + k / 8),
                    RHS_PITCH, RHS_ACROSS ? gl_CooperativeMatrixLayoutRowMajor : gl_CooperativeMatrixLayoutColumnMajor);
      }
      [[unroll]] for (int i = 0; i < FRAGMENTS_M; ++i) {
        int m = (i * GROUPS_M + groupM) * FRAGMENT_M;
        Lhs lhs;
        coopMatLoad(lhs, tiles, start + (LHS_ACROSS ? k * LHS_PITCH + m / 8 : m * LHS_PITCH + k / 8), LHS_PITCH,
                    LHS_ACROSS ? gl_CooperativeMatrixLayoutColumnMajor : gl_CooperativeMatrixLayoutRowMajor);
        [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j)
          sums[i][j] = coopMatMulAdd(lhs, rhs[j], sums[i][j]);
      }
    }
    if (SLABS_KEPT == 1)
      barrier();
  }

  [[unroll]] for (int band = 0; band < FRAGMENTS_M / BAND_FRAGMENTS; ++band) {
    if (band > 0 || !LOADS_FIRST)
      loadBand(batch, firstRow + band * BAND_ROWS, firstColumn);
    if (band > 0 || SLABS_KEPT > 1)
      barrier();
    [[unroll]] for (int i = 0; i < BAND_FRAGMENTS; ++i)
      [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j)
        coopMatStore(sums[band * BAND_FRAGMENTS + i][j], tiles,
                     (turn * BAND_ROWS + (i * GROUPS_M + groupM) * FRAGMENT_M) * PITCH +
                         (groupN * FRAGMENTS_N + j) * FRAGMENT_N / 4,
                     PITCH, gl_CooperativeMatrixLayoutRowMajor);
    barrier();
    [[unroll]] for (int i = 0; i < OWN_VECTORS; ++i) {
      int line = placeOf(i, VECTORS).x, vector = placeOf(i, VECTORS).y;
      int row = firstRow + band * BAND_ROWS + line;
      if ((BAND_ROWS * VECTORS % THREADS == 0 || line < BAND_ROWS) && (WHOLE_ROWS || row < ROWS_END) &&
          (WHOLE_COLUMNS || firstColumn + vector * 4 < COLUMNS_END)) {
        vec4 total = uintBitsToFloat(tiles[line * PITCH + vector]);
        [[unroll]] for (int other = 1; other < GROUPS_K; ++other)
          total += uintBitsToFloat(tiles[(other * BAND_ROWS + line) * PITCH + vector]);
        finish(batch, row, firstColumn / 4 + vector, total, early[i]);
      }
    }
  }
}
