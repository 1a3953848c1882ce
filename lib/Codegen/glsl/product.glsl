// A matrix product or implicit-GEMM convolution in registers and shared memory.
//
// Hooks: loadLhs and loadRhs(batch, line, step) give a vector of four. It runs along the inner axis,
// and `step` counts vectors; or, for an operand that is ACROSS, along its rows or columns, and `line`
// counts vectors. finish(batch, row, vector, sums) runs the epilogue and stores.
//
// Each invocation accumulates CELL_M rows by four columns. SPLIT_K invocations share such a cell and
// take turns along the inner axis, which keeps a small product from leaving most of them idle.

const int CELLS_M = TILE_M / CELL_M, CELLS_N = TILE_N / 4, CELLS = CELLS_M * CELLS_N;
const int VECTORS_K = TILE_K / 4, PITCH = VECTORS_K + 1;
const int LHS_BLOCKS = TILE_M / 4 * VECTORS_K, BLOCKS = LHS_BLOCKS + TILE_N / 4 * VECTORS_K;
const int FETCHES = (BLOCKS + THREADS - 1) / THREADS;

// Line 4i + j of an operand's tile is stored as line j * (lines / 4) + i, to spread it over banks.
shared vec4 tiles[SHARED_VECTORS];

// A block is four lines by four steps. Blocks of the lhs are numbered first.
ivec2 placeOfBlock(int block) {
  bool isLhs = block < LHS_BLOCKS;
  int own = isLhs ? block : block - LHS_BLOCKS, quads = (isLhs ? TILE_M : TILE_N) / 4;
  bool across = isLhs ? LHS_ACROSS : RHS_ACROSS;
  return across ? ivec2(own % quads, own / quads) : ivec2(own / VECTORS_K, own % VECTORS_K);
}

mat4 fetchBlock(int block, int batch, int firstRow, int firstColumn, int firstVector) {
  ivec2 place = placeOfBlock(block);
  int vector = firstVector + place.y;
  mat4 lines = mat4(0.0);
  if (vector * 4 >= INNER)
    return lines;
  if (block < LHS_BLOCKS) {
    int row = firstRow + place.x * 4;
    [[unroll]] for (int i = 0; i < 4; ++i)
      if (row + (LHS_ACROSS ? 0 : i) < ROWS_END)
        lines[i] = LHS_ACROSS ? loadLhs(batch, row / 4, vector * 4 + i) : loadLhs(batch, row + i, vector);
    return LHS_ACROSS ? transpose(lines) : lines;
  }
  int column = firstColumn + place.x * 4;
  if (column < COLUMNS_END)
    [[unroll]] for (int i = 0; i < 4; ++i)
      lines[i] = RHS_ACROSS ? loadRhs(batch, column / 4, vector * 4 + i) : loadRhs(batch, column + i, vector);
  return RHS_ACROSS ? transpose(lines) : lines;
}

void main() {
  ivec3 origin = originOfTile();
  int batch = origin.x, firstRow = origin.y, firstColumn = origin.z;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  int thread = THREAD, cellN = thread % CELLS_N, cellM = thread / CELLS_N % CELLS_M, turn = thread / CELLS;

  vec4 sums[CELL_M];
  [[unroll]] for (int i = 0; i < CELL_M; ++i)
    sums[i] = vec4(0.0);
  mat4 fetched[FETCHES];
  int slabs = (INNER + TILE_K - 1) / TILE_K;
  // Each slab is fetched while the one before it is multiplied.
  for (int slab = 0; slab <= slabs; ++slab) {
    [[unroll]] for (int i = 0; i < FETCHES; ++i)
      if (thread + i * THREADS < BLOCKS)
        fetched[i] = fetchBlock(thread + i * THREADS, batch, firstRow, firstColumn, slab * VECTORS_K);
    if (slab > 0) {
      [[unroll]] for (int step = 0; step < VECTORS_K / SPLIT_K; ++step) {
        int vector = step * SPLIT_K + turn;
        mat4 columns;
        [[unroll]] for (int j = 0; j < 4; ++j)
          columns[j] = tiles[(TILE_M + j * CELLS_N + cellN) * PITCH + vector];
        columns = transpose(columns);
        [[unroll]] for (int i = 0; i < CELL_M; ++i) {
          vec4 row = tiles[(i * CELLS_M + cellM) * PITCH + vector];
          [[unroll]] for (int k = 0; k < 4; ++k)
            sums[i] = fma(vec4(row[k]), columns[k], sums[i]);
        }
      }
      barrier();
    }
    if (slab == slabs)
      break;
    [[unroll]] for (int i = 0; i < FETCHES; ++i) {
      int block = thread + i * THREADS;
      ivec2 place = placeOfBlock(block);
      int line = block < LHS_BLOCKS ? place.x : TILE_M + place.x;
      int quads = (block < LHS_BLOCKS ? TILE_M : TILE_N) / 4;
      if (block < BLOCKS)
        [[unroll]] for (int j = 0; j < 4; ++j)
          tiles[(line + j * quads) * PITCH + place.y] = fetched[i][j];
    }
    barrier();
  }

  // The sums pass through shared memory, so that the epilogue is compiled once and not for each row.
  const int ROWS_AT_ONCE = min(CELL_M, SHARED_VECTORS / THREADS >= 4 ? 4 : SHARED_VECTORS / THREADS >= 2 ? 2 : 1);
  [[unroll]] for (int first = 0; first < CELL_M; first += ROWS_AT_ONCE) {
    [[unroll]] for (int i = 0; i < ROWS_AT_ONCE; ++i)
      tiles[i * THREADS + thread] = sums[first + i];
    barrier();
    for (int i = turn; i < ROWS_AT_ONCE; i += SPLIT_K) {
      vec4 total = vec4(0.0);
      [[unroll]] for (int other = 0; other < SPLIT_K; ++other)
        total += tiles[i * THREADS + other * CELLS + thread % CELLS];
      int stored = (first + i) * CELLS_M + cellM;
      int row = firstRow + stored % (TILE_M / 4) * 4 + stored / (TILE_M / 4), column = firstColumn + cellN * 4;
      if (row < ROWS_END && column < COLUMNS_END)
        finish(batch, row, column / 4, total);
    }
    barrier();
  }
}
