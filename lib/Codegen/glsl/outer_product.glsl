// A product without matrix units, as a sum of outer products: each step multiplies a column of the lhs by a
// row of the rhs, with one load of shared memory for up to sixteen multiplications.
//
// The hooks are those of product.glsl. An invocation keeps QUADS_M by QUADS_N blocks of 4x4 sums, which
// lie evenly apart in the tile. SPLIT_K invocations share such a cell, and each takes a run of every slab.

const int VECTORS_K = TILE_K / 4, LHS_QUADS = TILE_M / 4, RHS_QUADS = TILE_N / 4;
const int CELLS_M = LHS_QUADS / QUADS_M, CELLS_N = RHS_QUADS / QUADS_N;
const int LHS_BLOCKS = LHS_QUADS * VECTORS_K, BLOCKS = LHS_BLOCKS + RHS_QUADS * VECTORS_K;
const int FETCHES = (BLOCKS + THREADS - 1) / THREADS;
const int PITCH = LHS_QUADS + RHS_QUADS, SLAB_SIZE = TILE_K * PITCH;
const int CELLS = THREADS / SPLIT_K, RUN = TILE_K / SPLIT_K;
#define CELL (SPLIT_K == 1 ? THREAD : THREAD % CELLS)
#define TURN (SPLIT_K == 1 ? 0 : THREAD / CELLS)

// For each step, the quads of the lhs and then those of the rhs.
#if IN_HALVES
shared uvec2 tiles[SLABS_KEPT * SLAB_SIZE];
#define toTile(x) narrowToHalves(x)
#define fromTile(x) unpackHalves(x)
#else
shared vec4 tiles[SLABS_KEPT * SLAB_SIZE];
#define toTile(x) (x)
#define fromTile(x) (x)
#endif

// Invocations that store at once hold different steps, so each vector of steps has its own order of banks.
int slotOf(int vector, int lane, int quad) { return (vector * 4 + lane) * PITCH + (quad ^ (vector * 8 / VECTORS_K)); }

// A block is a quad of lines by a vector of steps. Blocks of the lhs are numbered first.
ivec2 placeOfBlock(int block) {
  bool isLhs = block < LHS_BLOCKS;
  int own = isLhs ? block : block - LHS_BLOCKS, quads = isLhs ? LHS_QUADS : RHS_QUADS;
  bool across = isLhs ? LHS_ACROSS : RHS_ACROSS;
  return across ? ivec2(own % quads, own / quads) : ivec2(own / VECTORS_K, own % VECTORS_K);
}

mat4 fetched[FETCHES];

// Past an edge it loads the last line again: loads without branches overlap.
void fetch(int batch, int firstRow, int firstColumn, int firstVector) {
  [[unroll]] for (int i = 0; i < FETCHES; ++i) {
    int block = THREAD + i * THREADS;
    ivec2 place = placeOfBlock(block);
    int vector = firstVector + place.y;
    if (!WHOLE_INNER && vector * 4 >= INNER) {
      fetched[i] = mat4(0.0);
    } else if (block < LHS_BLOCKS) {
      int quad = firstRow / 4 + place.x;
      [[unroll]] for (int j = 0; j < 4; ++j)
        fetched[i][j] = LHS_ACROSS ? loadLhs(batch, min(quad, (ROWS_END - 1) / 4), vector * 4 + j)
                                   : loadLhs(batch, min(firstRow + place.x * 4 + j, ROWS_END - 1), vector);
    } else if (block < BLOCKS) {
      int quad = min(firstColumn / 4 + place.x, (COLUMNS_END - 1) / 4);
      [[unroll]] for (int j = 0; j < 4; ++j)
        fetched[i][j] = RHS_ACROSS ? loadRhs(batch, quad, vector * 4 + j) : loadRhs(batch, quad * 4 + j, vector);
    }
  }
}

void stash(int start) {
  [[unroll]] for (int i = 0; i < FETCHES; ++i) {
    int block = THREAD + i * THREADS;
    ivec2 place = placeOfBlock(block);
    bool isLhs = block < LHS_BLOCKS;
    mat4 steps = fetched[i];
    if (!(isLhs ? LHS_ACROSS : RHS_ACROSS))
      steps = transpose(steps);
    if (BLOCKS % THREADS == 0 || block < BLOCKS)
      [[unroll]] for (int j = 0; j < 4; ++j)
        tiles[start + slotOf(place.y, j, place.x) + (isLhs ? 0 : LHS_QUADS)] = toTile(steps[j]);
  }
}

vec4 sums[QUADS_M * 4][QUADS_N];

#define ROWS_AT(step, i) tiles[start + slotOf(TURN * (RUN / 4) + (step) / 4, (step) % 4, cellM) + (i) * CELLS_M]
#define COLUMNS_AT(step, j) tiles[start + slotOf(TURN * (RUN / 4) + (step) / 4, (step) % 4, cellN) + LHS_QUADS + (j) * CELLS_N]

void addStep(int start, int cellM, int cellN, int step) {
  vec4 columns[QUADS_N];
  [[unroll]] for (int j = 0; j < QUADS_N; ++j)
    columns[j] = fromTile(COLUMNS_AT(step, j));
  [[unroll]] for (int i = 0; i < QUADS_M; ++i) {
    vec4 rows = fromTile(ROWS_AT(step, i));
    [[unroll]] for (int lane = 0; lane < 4; ++lane)
      [[unroll]] for (int j = 0; j < QUADS_N; ++j)
        sums[i * 4 + lane][j] = fma(vec4(rows[lane]), columns[j], sums[i * 4 + lane][j]);
  }
}

#if IN_HALVES
f16vec4 asHalves(uvec2 words) { return f16vec4(unpackFloat2x16(words.x), unpackFloat2x16(words.y)); }

// A run is short enough to sum in halves. One that is not finite is done again in float32.
void multiplySlab(int start, int cellM, int cellN) {
  f16vec4 runs[QUADS_M * 4][QUADS_N];
  [[unroll]] for (int step = 0; step < RUN; ++step) {
    [[unroll]] for (int j = 0; j < QUADS_N; ++j) {
      f16vec4 columns = asHalves(COLUMNS_AT(step, j));
      [[unroll]] for (int i = 0; i < QUADS_M * 4; ++i) {
        f16vec4 row = f16vec4(asHalves(ROWS_AT(step, i / 4))[i % 4]);
        runs[i][j] = step == 0 ? row * columns : fma(row, columns, runs[i][j]);
      }
    }
  }
  // A full exponent carries into the place of the sign.
  uint carried = 0u;
  [[unroll]] for (int i = 0; i < QUADS_M * 4; ++i)
    [[unroll]] for (int j = 0; j < QUADS_N; ++j)
      carried |= ((packFloat2x16(runs[i][j].xy) & 0x7c007c00u) + 0x04000400u) |
                 ((packFloat2x16(runs[i][j].zw) & 0x7c007c00u) + 0x04000400u);
  if ((carried & 0x80008000u) == 0u) {
    [[unroll]] for (int i = 0; i < QUADS_M * 4; ++i)
      [[unroll]] for (int j = 0; j < QUADS_N; ++j)
        sums[i][j] += vec4(runs[i][j]);
  } else {
    [[dont_unroll]] for (int step = 0; step < RUN; ++step)
      addStep(start, cellM, cellN, step);
  }
}
#else
void multiplySlab(int start, int cellM, int cellN) {
  [[unroll]] for (int step = 0; step < RUN; ++step)
    addStep(start, cellM, cellN, step);
}
#endif

#if SPLIT_K > 1
shared vec4 exchange[THREADS];

// The first turn gets the total.
vec4 addTurns(vec4 sum) {
  exchange[THREAD] = sum;
  barrier();
  [[unroll]] for (int turn = 1; turn < SPLIT_K; ++turn)
    sum += exchange[CELL + turn * CELLS];
  barrier();
  return sum;
}
#else
#define addTurns(sum) (sum)
#endif

void main() {
  ivec3 origin = originOfTile();
  int batch = origin.x, firstRow = origin.y, firstColumn = origin.z;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  // Neighbours form a patch eight cells wide, and so share most of what they read.
  int cellM = CELL / 8 % CELLS_M, cellN = CELL / (8 * CELLS_M) * 8 + CELL % 8;

  [[unroll]] for (int i = 0; i < QUADS_M * 4; ++i)
    [[unroll]] for (int j = 0; j < QUADS_N; ++j)
      sums[i][j] = vec4(0.0);

  // Each slab is fetched while the one before it is multiplied.
  int slabs = (INNER + TILE_K - 1) / TILE_K;
  if (slabs > 0)
    fetch(batch, firstRow, firstColumn, 0);
  [[dont_unroll]] for (int slab = 0; slab < slabs; ++slab) {
    int start = (slab & (SLABS_KEPT - 1)) * SLAB_SIZE;
    stash(start);
    barrier();
    if (slab + 1 < slabs)
      fetch(batch, firstRow, firstColumn, (slab + 1) * VECTORS_K);
    multiplySlab(start, cellM, cellN);
    if (SLABS_KEPT == 1)
      barrier();
  }

  [[unroll]] for (int i = 0; i < QUADS_M * 4; ++i) {
    [[unroll]] for (int j = 0; j < QUADS_N; ++j) {
      int row = firstRow + (i / 4 * CELLS_M + cellM) * 4 + i % 4, vector = firstColumn / 4 + j * CELLS_N + cellN;
      vec4 total = addTurns(sums[i][j]);
      if (TURN == 0 && (WHOLE_ROWS || row < ROWS_END) && (WHOLE_COLUMNS || vector * 4 < COLUMNS_END))
        finish(batch, row, vector, total);
    }
  }
}
