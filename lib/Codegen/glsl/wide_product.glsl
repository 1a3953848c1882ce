// A matrix product on cooperative matrices that span the workgroup (VK_NV_cooperative_matrix2). The
// driver stages the operands and overlaps their loads, across the SLABS_AT_ONCE that are unrolled.
//
// LHS_ and RHS_WORDS, _PITCH and _START(batch) locate the operands, which both run along the inner axis.

#define multiplySlab(mode, step) { \
    Wide(float16_t, TILE_M, TILE_K, gl_MatrixUseA) lhs; \
    Wide(float16_t, TILE_K, TILE_N, gl_MatrixUseB) rhs; \
    coopMatLoadTensorNV(lhs, LHS_WORDS, LHS_START(batch), \
        sliceTensorLayoutNV(layoutOf(mode, ROWS_END, INNER, LHS_PITCH), firstRow, TILE_M, step, TILE_K)); \
    coopMatLoadTensorNV(rhs, RHS_WORDS, RHS_START(batch), \
        sliceTensorLayoutNV(layoutOf(mode, COLUMNS_END, INNER, RHS_PITCH), firstColumn, TILE_N, step, TILE_K), \
        transposed); \
    sums = coopMatMulAdd(lhs, rhs, sums); \
  }

#define multiplyAll(mode) { \
    const int run = SLABS_AT_ONCE * TILE_K; \
    [[dont_unroll]] for (int first = 0; first < INNER / run; ++first) \
      [[unroll]] for (int slab = 0; slab < SLABS_AT_ONCE; ++slab) \
        multiplySlab(mode, first * run + slab * TILE_K) \
    for (int slab = INNER / run * SLABS_AT_ONCE; slab < INNER / TILE_K; ++slab) \
      multiplySlab(mode, slab * TILE_K) \
  }

void main() {
  int tilesM = (ROWS_END + TILE_M - 1) / TILE_M, tilesN = (COLUMNS_END + TILE_N - 1) / TILE_N;
  int batch = WORKGROUP / (tilesM * tilesN);
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  int ownRow = WORKGROUP / tilesN % tilesM * TILE_M, ownColumn = WORKGROUP % tilesN * TILE_N;
  // Checked loads are slow, so a tile at an edge moves inward. It stores only its own part.
  int firstRow = WHOLE_ROWS ? ownRow : max(min(ownRow, ROWS_END - TILE_M), 0);
  int firstColumn = WHOLE_COLUMNS ? ownColumn : max(min(ownColumn, COLUMNS_END - TILE_N), 0);

  Results sums = Results(0.0);
  if (ROWS_END >= TILE_M && COLUMNS_END >= TILE_N)
    multiplyAll(UNCHECKED)
  else
    multiplyAll(CLAMPED)
  if (INNER % TILE_K != 0)
    multiplySlab(CLAMPED, INNER / TILE_K * TILE_K)
  finishTile(batch, ivec2(firstRow, firstColumn), ivec2(ownRow, ownColumn), sums);
}
