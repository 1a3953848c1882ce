// A product of signed bytes, summed in 32-bit integers.
//
// Hooks: loadLhs and loadRhs(batch, line, step) give four bytes along the inner axis in one word, and
// `step` counts words. finish(batch, row, vector, sums) runs the epilogue and stores.
//
// Each invocation accumulates CELL rows by four columns.

const int CELLS_M = TILE_M / CELL, CELLS_N = TILE_N / 4;
const int PITCH = WORDS_K + 1;

// Column 4i + j of the rhs is stored as line j * CELLS_N + i, to spread it over banks.
shared uint tiles[(TILE_M + TILE_N) * PITCH];

int dotBytes(uint a, uint b) {
#if PACKED_DOT
  return dotPacked4x8EXT(int(a), int(b));
#else
  ivec4 shifts = ivec4(24, 16, 8, 0);
  ivec4 products = ((ivec4(a) << shifts) >> 24) * ((ivec4(b) << shifts) >> 24);
  return products.x + products.y + products.z + products.w;
#endif
}

void main() {
  ivec3 origin = originOfTile();
  int batch = origin.x, firstRow = origin.y, firstColumn = origin.z;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  int thread = THREAD, cellN = thread % CELLS_N, cellM = thread / CELLS_N;

  ivec4 sums[CELL];
  [[unroll]] for (int i = 0; i < CELL; ++i)
    sums[i] = ivec4(0);
  for (int firstWord = 0; firstWord * 4 < INNER; firstWord += WORDS_K) {
    int word = thread % WORDS_K, step = firstWord + word;
    bool inside = step * 4 < INNER;
    [[unroll]] for (int i = 0; i < TILE_M * WORDS_K / THREADS; ++i) {
      int line = (thread + i * THREADS) / WORDS_K, row = firstRow + line;
      tiles[line * PITCH + word] = inside && row < ROWS_END ? loadLhs(batch, row, step) : 0u;
    }
    [[unroll]] for (int i = 0; i < TILE_N * WORDS_K / THREADS; ++i) {
      int line = (thread + i * THREADS) / WORDS_K, column = firstColumn + line;
      tiles[(TILE_M + line % 4 * CELLS_N + line / 4) * PITCH + word] =
          inside && column < COLUMNS_END ? loadRhs(batch, column, step) : 0u;
    }
    barrier();
    [[unroll]] for (int k = 0; k < WORDS_K; ++k) {
      uvec4 columns;
      [[unroll]] for (int j = 0; j < 4; ++j)
        columns[j] = tiles[(TILE_M + j * CELLS_N + cellN) * PITCH + k];
      [[unroll]] for (int i = 0; i < CELL; ++i) {
        uint row = tiles[(i * CELLS_M + cellM) * PITCH + k];
        [[unroll]] for (int j = 0; j < 4; ++j)
          sums[i][j] += dotBytes(row, columns[j]);
      }
    }
    barrier();
  }

  [[unroll]] for (int i = 0; i < CELL; ++i) {
    int row = firstRow + i * CELLS_M + cellM, column = firstColumn + cellN * 4;
    if (row < ROWS_END && column < COLUMNS_END)
      finish(batch, row, column / 4, vec4(sums[i]));
  }
}
