// Hands a workgroup-wide matrix of sums to the hooks loadEarly and finish, as matrix_product.glsl
// does. It passes through shared memory BAND_ROWS at a time, so that any epilogue can follow.

#define Wide(type, rows, columns, use) coopmat<type, gl_ScopeWorkgroup, rows, columns, use>
#define Results Wide(float, TILE_M, TILE_N, gl_MatrixUseAccumulator)

const int VECTORS = TILE_N / 4, BAND_PITCH = VECTORS + 2, OWN_VECTORS = BAND_ROWS * VECTORS / THREADS;
shared vec4 band[BAND_ROWS * BAND_PITCH];

float keepInBand(const in uint row, const in uint column, const in float sum, const in uint number) {
  if (row / BAND_ROWS == number)
    band[row % BAND_ROWS * BAND_PITCH + column / 4][column % 4] = sum;
  return sum;
}

// `first` is the row and column of the tile's corner, and `own` the first that it stores.
void finishTile(int batch, ivec2 first, ivec2 own, Results sums) {
  [[unroll]] for (int number = 0; number < TILE_M / BAND_ROWS; ++number) {
    float early[OWN_VECTORS][EARLY_LOADS];
    [[unroll]] for (int i = 0; i < OWN_VECTORS; ++i) {
      ivec2 place = placeOf(i, VECTORS);
      loadEarly(batch, min(first.x + number * BAND_ROWS + place.x, ROWS_END - 1),
                min(first.y / 4 + place.y, COLUMNS_END / 4 - 1), early[i]);
    }
    if (number > 0)
      barrier();
#if BAND_ROWS == TILE_M
    coopMatStore(sums, band, 0, BAND_PITCH, gl_CooperativeMatrixLayoutRowMajor);
#else
    Results unused;
    coopMatPerElementNV(unused, sums, keepInBand, uint(number));
#endif
    barrier();
    [[unroll]] for (int i = 0; i < OWN_VECTORS; ++i) {
      int line = placeOf(i, VECTORS).x, vector = placeOf(i, VECTORS).y;
      int row = first.x + number * BAND_ROWS + line, column = first.y + vector * 4;
      if ((WHOLE_ROWS || (row >= own.x && row < ROWS_END)) && (WHOLE_COLUMNS || (column >= own.y && column < COLUMNS_END)))
        finish(batch, row, first.y / 4 + vector, band[line * BAND_PITCH + vector], early[i]);
    }
  }
}

// Declares how a matrix lies in a buffer. With a `mode` of CLAMPED, zeros lie around it.
#define UNCHECKED gl_CooperativeMatrixClampModeUndefinedNV
#define CLAMPED gl_CooperativeMatrixClampModeConstantNV
#define layoutOf(mode, lines, steps, pitch) \
  setTensorLayoutStrideNV(setTensorLayoutDimensionNV(createTensorLayoutNV(2, mode), lines, steps), pitch, 1)
#define transposed createTensorViewNV(2, false, 1, 0)
