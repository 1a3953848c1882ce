// A product whose operands go from memory straight into fragments. Its hooks are matrix_product.glsl's.
//
// Subgroups divide the tile GROUPS_M by GROUPS_N, and the inner axis into GROUPS_K runs of BLOCKS blocks
// of 32 terms. Loads run AHEAD blocks before their use. With STAGES_LHS the left operand, which
// all of a row's subgroups want, is loaded once and handed round in shared memory.

const int FRAGMENTS_M = TILE_M / GROUPS_M / 16, FRAGMENTS_N = TILE_N / GROUPS_N / 16;
const int SETS = AHEAD > 0 ? AHEAD : 1, ROUNDS = BLOCKS / SETS;
#define GROUP_N int(gl_SubgroupID % GROUPS_N)
#define GROUP_M int(gl_SubgroupID / GROUPS_N % GROUPS_M)

int batch, firstRow, firstColumn;
Sums sums[FRAGMENTS_M][FRAGMENTS_N];
uvec4 rhsChunks[SETS][FRAGMENTS_N][2];

bool isInside(int chunk) { return GROUPS_K * BLOCKS * 32 == INNER || chunk * 8 < INNER; }
// Past an edge the last line is taken again: loads without branches overlap.
int keptRow(int row) { return WHOLE_ROWS ? row : min(row, ROWS_END - 1); }
uvec4 lhsChunk(int row, int chunk) { return isInside(chunk) ? loadLhs(batch, keptRow(row), chunk) : uvec4(0); }

void fetchRhs(int set, int block) {
  int chunk = (TURN * BLOCKS + block) * 4 + QUARTER;
  [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j)
    [[unroll]] for (int line = 0; line < 2; ++line) {
      int column = firstColumn + (GROUP_N * FRAGMENTS_N + j) * 16 + columnOf(line);
      column = WHOLE_COLUMNS ? column : min(column, COLUMNS_END - 1);
      rhsChunks[set][j][line] = isInside(chunk) ? loadRhs(batch, column, chunk) : uvec4(0);
    }
}

void multiplyRow(int i, uvec4 share, int set, int part) {
  Lhs lhs;
  fill(lhs, share)
  [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j) {
    Rhs rhs;
    fill(rhs, shareOf(rhsChunks[set][j], part))
    sums[i][j] = coopMatMulAdd(lhs, rhs, sums[i][j]);
  }
}

#if STAGES_LHS
// A slab is one round's blocks for every sixteen rows. A block is padded against bank conflicts, and its
// words are in the order of the registers that the matrix unit reads.
const int WIDTH = 4 * SETS, PAIRS = GROUPS_K * TILE_M / 2, FETCHES = (PAIRS * WIDTH + THREADS - 1) / THREADS;
const int BLOCK_SIZE = 68, SLAB_SIZE = PAIRS / 8 * SETS * BLOCK_SIZE;
uvec4 lhsChunks[FETCHES][2];

bool fetches(ivec2 place) { return PAIRS * WIDTH % THREADS == 0 || place.x < PAIRS; }

void fetchSlab(int slab) {
  [[unroll]] for (int i = 0; i < FETCHES; ++i) {
    ivec2 place = placeOf(i, WIDTH);
    int turn = GROUPS_K == 1 ? 0 : int(uint(place.x) / (TILE_M / 2)), pair = place.x - turn * (TILE_M / 2);
    [[unroll]] for (int line = 0; line < 2; ++line)
      if (fetches(place))
        lhsChunks[i][line] = lhsChunk(firstRow + (pair >> 3) * 16 + (pair & 7) + 8 * line,
                                      turn * BLOCKS * 4 + slab * WIDTH + place.y);
  }
}

void stash(int start) {
  [[unroll]] for (int i = 0; i < FETCHES; ++i) {
    ivec2 place = placeOf(i, WIDTH);
    int at = start + ((place.x >> 3) * SETS + (place.y >> 2)) * BLOCK_SIZE + (place.x & 7) * 4 + (place.y & 3);
    [[unroll]] for (int part = 0; part < 2; ++part)
      if (fetches(place))
        exchange[at + 32 * part] = shareOf(lhsChunks[i], part).xzyw;
  }
}

void multiplySlab(int slab, int parity) {
  barrier();
  [[unroll]] for (int set = 0; set < SETS; ++set) {
    [[unroll]] for (int part = 0; part < 2; ++part)
      [[unroll]] for (int i = 0; i < FRAGMENTS_M; ++i) {
        int block = ((TURN * GROUPS_M + GROUP_M) * FRAGMENTS_M + i) * SETS + set;
        multiplyRow(i, exchange[parity * SLAB_SIZE + block * BLOCK_SIZE + 32 * part + LANE].xzyw, set, part);
      }
    fetchRhs(set, min(slab + 1, ROUNDS - 1) * SETS + set);
    if (set == 0) {
      stash((1 - parity) * SLAB_SIZE);
      fetchSlab(min(slab + 2, ROUNDS - 1));
    }
  }
}

void multiplyAll() {
  fetchSlab(0);
  [[unroll]] for (int set = 0; set < SETS; ++set)
    fetchRhs(set, set);
  stash(0);
  fetchSlab(min(1, ROUNDS - 1));
  // The longer slab gains from knowing which half of the shared memory it uses.
#if AHEAD == 1
  [[dont_unroll]] for (int slab = 0; slab < ROUNDS; ++slab)
    multiplySlab(slab, slab & 1);
#else
  [[dont_unroll]] for (int slab = 0; slab + 1 < ROUNDS; slab += 2) {
    multiplySlab(slab, 0);
    multiplySlab(slab + 1, 1);
  }
  if (ROUNDS % 2 == 1)
    multiplySlab(ROUNDS - 1, 0);
#endif
}
#else
uvec4 lhsChunks[SETS][FRAGMENTS_M][2];

void fetch(int set, int block) {
  [[unroll]] for (int i = 0; i < FRAGMENTS_M; ++i)
    [[unroll]] for (int line = 0; line < 2; ++line)
      lhsChunks[set][i][line] = lhsChunk(firstRow + (GROUP_M * FRAGMENTS_M + i) * 16 + QUAD + 8 * line,
                                         (TURN * BLOCKS + block) * 4 + QUARTER);
  fetchRhs(set, block);
}

void multiply(int set) {
  [[unroll]] for (int i = 0; i < FRAGMENTS_M; ++i)
    [[unroll]] for (int part = 0; part < 2; ++part)
      multiplyRow(i, shareOf(lhsChunks[set][i], part), set, part);
}

void multiplyAll() {
#if AHEAD == 0
  [[dont_unroll]] for (int block = 0; block < BLOCKS; ++block) {
    fetch(0, block);
    multiply(0);
  }
#else
  [[unroll]] for (int set = 0; set < SETS; ++set)
    fetch(set, set);
  [[dont_unroll]] for (int round = 1; round < ROUNDS; ++round)
    [[unroll]] for (int set = 0; set < SETS; ++set) {
      multiply(set);
      fetch(set, round * SETS + set);
    }
  [[unroll]] for (int set = 0; set < SETS; ++set)
    multiply(set);
#endif
}
#endif

// Whether there are registers to hold the epilogue's loads while the product is computed.
const bool LOADS_FIRST = OWN_VECTORS * EARLY_LOADS <= 16;
const int AT_ONCE = OWN_VECTORS <= 8 ? OWN_VECTORS : 8;
float early[AT_ONCE][EARLY_LOADS];

vec4 sumsOf(int vector) { return rowOf(sums[vector / FRAGMENTS_N / 2][vector % FRAGMENTS_N], vector / FRAGMENTS_N % 2); }

ivec2 placeOfOwn(int own) {
  uint vector = own * GROUPS_K + TURN;
  return ivec2(firstRow + GROUP_M * FRAGMENTS_M * 16 + int(vector / FRAGMENTS_N) * 8 + QUAD,
               firstColumn / 4 + (GROUP_N * FRAGMENTS_N + int(vector % FRAGMENTS_N)) * 4 + QUARTER);
}

void loadForOwn(int first) {
  [[unroll]] for (int i = 0; i < AT_ONCE; ++i) {
    ivec2 place = placeOfOwn(min(first + i, OWN_VECTORS - 1));
    loadEarly(batch, VECTORS % GROUPS_K == 0 ? keptRow(place.x) : min(place.x, ROWS_END - 1),
              WHOLE_COLUMNS ? place.y : min(place.y, (COLUMNS_END - 1) / 4), early[i]);
  }
}

void main() {
  ivec3 origin = originOfTile();
  batch = origin.x, firstRow = origin.y, firstColumn = origin.z;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  [[unroll]] for (int i = 0; i < FRAGMENTS_M; ++i)
    [[unroll]] for (int j = 0; j < FRAGMENTS_N; ++j)
      sums[i][j] = Sums(0.0);
  if (LOADS_FIRST)
    loadForOwn(0);
  multiplyAll();
  if (!LOADS_FIRST && GROUPS_K > 1)
    loadForOwn(0);
  addTurns(STAGES_LHS != 0);
  [[unroll]] for (int own = 0; own < OWN_VECTORS; ++own) {
    if (own % AT_ONCE == 0 && (own > 0 || (!LOADS_FIRST && GROUPS_K == 1)))
      loadForOwn(own);
    ivec2 place = placeOfOwn(own);
    if (finishes(own) && (WHOLE_ROWS || place.x < ROWS_END) &&
        (WHOLE_COLUMNS || place.y * 4 < COLUMNS_END))
      finish(batch, place.x, place.y, ownSums[own], early[own % AT_ONCE]);
  }
}
