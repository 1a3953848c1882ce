// Attention without storing the scores: keys are taken a block at a time, and the running softmax of
// each query is rescaled whenever its maximum rises.
//
// Hooks: loadQuery, loadKey and loadValue(batch, line, step) give a Chunk along the depth or the
// features. score(batch, query, vector, dots) scales and masks the dot products of four keys, and
// gives -inf past the last. finish(batch, query, vector, sums) runs the epilogue and stores.
//
// PARTS invocations share a query. One of attention_vectors.glsl and attention_matrices.glsl comes
// before this, and keeps the tiles and multiplies them.

shared float partials[THREADS];

float acrossParts(float value, bool takesMaximum) {
#if SHUFFLES
  [[unroll]] for (uint distance = 1; distance < PARTS; distance *= 2) {
    float other = subgroupShuffleXor(value, distance);
    value = takesMaximum ? largerOf(value, other) : value + other;
  }
#else
  partials[THREAD] = value;
  barrier();
  value = partials[THREAD / PARTS * PARTS];
  for (int part = 1; part < PARTS; ++part) {
    float other = partials[THREAD / PARTS * PARTS + part];
    value = takesMaximum ? largerOf(value, other) : value + other;
  }
  barrier();
#endif
  return value;
}

Chunk keyChunks[KEY_FETCHES], valueChunks[VALUE_FETCHES];

void fetch(int batch, int firstKey) {
  [[unroll]] for (int i = 0; i < KEY_FETCHES; ++i) {
    int key = (THREAD + i * THREADS) / DEPTH_CHUNKS, chunk = (THREAD + i * THREADS) % DEPTH_CHUNKS;
    keyChunks[i] = Chunk(0);
    if (key < TILE_KEYS && firstKey + key < KEYS && chunk * CHUNK < DEPTH)
      keyChunks[i] = loadKey(batch, firstKey + key, chunk);
  }
  [[unroll]] for (int i = 0; i < VALUE_FETCHES; ++i) {
    int key = (THREAD + i * THREADS) / FEATURE_CHUNKS, chunk = (THREAD + i * THREADS) % FEATURE_CHUNKS;
    valueChunks[i] = Chunk(0);
    if (key < TILE_KEYS && firstKey + key < KEYS && chunk * CHUNK < FEATURES)
      valueChunks[i] = loadValue(batch, firstKey + key, chunk);
  }
}

void stash() {
  [[unroll]] for (int i = 0; i < KEY_FETCHES; ++i) {
    int key = (THREAD + i * THREADS) / DEPTH_CHUNKS, chunk = (THREAD + i * THREADS) % DEPTH_CHUNKS;
    if (key < TILE_KEYS)
      keys[key * DEPTH_PITCH + chunk] = keyChunks[i];
  }
  [[unroll]] for (int i = 0; i < VALUE_FETCHES; ++i) {
    int key = (THREAD + i * THREADS) / FEATURE_CHUNKS, chunk = (THREAD + i * THREADS) % FEATURE_CHUNKS;
    if (key < TILE_KEYS)
      values[key * FEATURE_PITCH + chunk] = valueChunks[i];
  }
}

void main() {
  const int SCORE_VECTORS = (TILE_KEYS / 4 + PARTS - 1) / PARTS;
  const int SUM_VECTORS = ((FEATURES + 3) / 4 + PARTS - 1) / PARTS;
  int tiles = (ROWS_END - ROWS_BEGIN + TILE_QUERIES - 1) / TILE_QUERIES;
  int batch = BATCH_BEGIN + WORKGROUP / tiles, firstQuery = ROWS_BEGIN + WORKGROUP % tiles * TILE_QUERIES;
  if (batch >= BATCH_END)
    return; // The whole workgroup leaves, so no barrier is left waiting.
  int line = THREAD / PARTS, part = THREAD % PARTS, query = firstQuery + line;

  fetch(batch, 0);
  for (int i = THREAD; i < TILE_QUERIES * DEPTH_CHUNKS; i += THREADS) {
    int row = i / DEPTH_CHUNKS, chunk = i % DEPTH_CHUNKS;
    Chunk loaded = Chunk(0);
    if (firstQuery + row < ROWS_END && chunk * CHUNK < DEPTH)
      loaded = loadQuery(batch, firstQuery + row, chunk);
    queries[row * DEPTH_PITCH + chunk] = loaded;
  }

  // A finite start keeps a block of masked keys from making -inf - -inf.
  float largest = uintBitsToFloat(0xff7fffffu), total = 0.0;
  vec4 sums[SUM_VECTORS];
  [[unroll]] for (int i = 0; i < SUM_VECTORS; ++i)
    sums[i] = vec4(0.0);

  int seen = keysSeenBy(batch, firstQuery);
  [[dont_unroll]] for (int firstKey = 0; firstKey < seen; firstKey += TILE_KEYS) {
    stash();
    barrier();
    if (firstKey + TILE_KEYS < seen)
      fetch(batch, firstKey + TILE_KEYS);
    multiplyKeys();

    vec4 scores[SCORE_VECTORS];
    float newLargest = largest;
    [[unroll]] for (int i = 0; i < SCORE_VECTORS; ++i) {
      int vector = part + i * PARTS;
      scores[i] = vec4(-infinity());
      if (vector < TILE_KEYS / 4 && firstKey + vector * 4 < KEYS && query < ROWS_END)
        scores[i] = score(batch, query, firstKey / 4 + vector, dotsAt(line, vector));
      newLargest = largerOf(newLargest, largestLane(scores[i]));
    }
    newLargest = acrossParts(newLargest, true);
    // Precise, or a driver may scale before it subtracts, which overflows at finfo.min.
    precise float rise = minus(largest, newLargest);
    float rescale = exponential(rise);
    largest = newLargest;
    total *= rescale;
    [[unroll]] for (int i = 0; i < SCORE_VECTORS; ++i) {
      precise vec4 shifted = minus(scores[i], vec4(largest));
      vec4 weights = exponential(shifted);
      total += (weights.x + weights.y) + (weights.z + weights.w);
      if (part + i * PARTS < TILE_KEYS / 4)
        setWeights(line, part + i * PARTS, weights);
    }
    barrier();
    multiplyValues();
    [[unroll]] for (int i = 0; i < SUM_VECTORS; ++i)
      if ((part + i * PARTS) * 4 < FEATURES)
        sums[i] = sums[i] * rescale + weightedAt(line, part + i * PARTS);
    finishBlock();
  }

  total = acrossParts(total, false);
  [[unroll]] for (int i = 0; i < SUM_VECTORS; ++i) {
    int vector = part + i * PARTS;
    if (query < ROWS_END && vector * 4 >= COLUMNS_BEGIN && vector * 4 < COLUMNS_END)
      finishSoftmax(batch, query, vector, sums[i], largest, total);
  }
}
