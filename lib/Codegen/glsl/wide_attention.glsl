// attention.glsl on cooperative matrices that span the workgroup (VK_NV_cooperative_matrix2), which
// keep scores, weights and sums in registers. A tile is TILE_M queries by TILE_N features.
//
// QUERY_, KEY_ and VALUE_WORDS, _PITCH and _START(batch) locate the operands. Hook:
// scoreOf(batch, query, key, dot) scales and masks one dot product.

#define Scores Wide(float, TILE_M, TILE_KEYS, gl_MatrixUseAccumulator)

float larger(const in float a, const in float b) { return largerOf(a, b); }
float added(const in float a, const in float b) { return a + b; }
float either(const in float a, const in float b) { return a; }

float maximumOf(const in uint row, const in uint column, const in float a, const in float b) { return largerOf(a, b); }

float weightOf(const in uint row, const in uint column, const in float score, const in float largest) {
  // Precise, or a driver may scale before it subtracts, which overflows at finfo.min.
  precise float shifted = score - largest;
  return exponential(shifted);
}

float scoreAt(const in uint row, const in uint column, const in float dot, const in int batch,
              const in int firstQuery, const in int firstKey, const in bool whole) {
  int query = WHOLE_ROWS ? firstQuery + int(row) : min(firstQuery + int(row), ROWS_END - 1);
  int key = firstKey + int(column);
  return whole || key < KEYS ? scoreOf(batch, query, whole ? key : min(key, KEYS - 1), dot) : -infinity();
}

float normalized(const in uint row, const in uint column, const in float sum, const in float total) {
  return floatBitsToUint(total) != 0u ? sum / total : ZERO_MASKED_ROWS || KEYS == 0 ? 0.0 : notANumber();
}

#define takeKeys(mode, firstKey) { \
    Wide(float16_t, TILE_DEPTH, TILE_KEYS, gl_MatrixUseB) keys; \
    Wide(float16_t, TILE_KEYS, TILE_N, gl_MatrixUseB) values; \
    coopMatLoadTensorNV(keys, KEY_WORDS, KEY_START(batch), \
        sliceTensorLayoutNV(layoutOf(mode, KEYS, DEPTH, KEY_PITCH), firstKey, TILE_KEYS, 0, TILE_DEPTH), transposed); \
    coopMatLoadTensorNV(values, VALUE_WORDS, VALUE_START(batch), \
        sliceTensorLayoutNV(layoutOf(mode, KEYS, FEATURES, VALUE_PITCH), firstKey, TILE_KEYS, 0, TILE_N)); \
    Scores scores = coopMatMulAdd(queries, keys, Scores(0.0)), newLargest, rescale; \
    coopMatPerElementNV(scores, scores, scoreAt, batch, firstQuery, firstKey, mode == UNCHECKED); \
    coopMatReduceNV(newLargest, scores, gl_CooperativeMatrixReduceRowNV, larger); \
    coopMatPerElementNV(newLargest, newLargest, maximumOf, largest); \
    coopMatPerElementNV(rescale, largest, weightOf, newLargest); \
    coopMatPerElementNV(scores, scores, weightOf, newLargest); \
    largest = newLargest; \
    Scores blockTotals; \
    coopMatReduceNV(blockTotals, scores, gl_CooperativeMatrixReduceRowNV, added); \
    totals = totals * rescale + blockTotals; \
    Results factors; \
    coopMatReduceNV(factors, rescale, gl_CooperativeMatrixReduceRowNV, either); \
    sums = coopMatMulAdd(Wide(float16_t, TILE_M, TILE_KEYS, gl_MatrixUseA)(scores), values, sums * factors); \
  }

void main() {
  int tiles = (ROWS_END + TILE_M - 1) / TILE_M;
  // Under a causal mask the last queries have the most work, so they start first.
  int batch = WORKGROUP / tiles, firstQuery = (tiles - 1 - WORKGROUP % tiles) * TILE_M;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.

  Wide(float16_t, TILE_M, TILE_DEPTH, gl_MatrixUseA) queries;
  coopMatLoadTensorNV(queries, QUERY_WORDS, QUERY_START(batch),
      sliceTensorLayoutNV(layoutOf(CLAMPED, ROWS_END, DEPTH, QUERY_PITCH), firstQuery, TILE_M, 0, TILE_DEPTH));
  // A finite start keeps a block of masked keys from making -inf - -inf.
  Scores largest = Scores(uintBitsToFloat(0xff7fffffu)), totals = Scores(0.0);
  Results sums = Results(0.0);

  int blocks = (keysSeenBy(batch, firstQuery) + TILE_KEYS - 1) / TILE_KEYS;
  int wholeBlocks = DEPTH == TILE_DEPTH && FEATURES == TILE_N ? min(blocks, KEYS / TILE_KEYS) : 0;
  [[dont_unroll]] for (int block = 0; block < wholeBlocks; ++block)
    takeKeys(UNCHECKED, block * TILE_KEYS)
  [[dont_unroll]] for (int block = wholeBlocks; block < blocks; ++block)
    takeKeys(CLAMPED, block * TILE_KEYS)

  Results divisors;
  coopMatReduceNV(divisors, totals, gl_CooperativeMatrixReduceRowNV, either);
  coopMatPerElementNV(sums, sums, normalized, divisors);
  finishTile(batch, ivec2(firstQuery, 0), ivec2(firstQuery, 0), sums);
}
