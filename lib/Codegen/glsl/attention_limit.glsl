// How many keys a tile of queries must visit. Hook, if LIMITS_KEYS: keyLimit(batch, query).
#if LIMITS_KEYS
shared int keyLimits[TILE_QUERIES];

int keysSeenBy(int batch, int firstQuery) {
  for (int line = THREAD; line < TILE_QUERIES; line += THREADS)
    keyLimits[line] = keyLimit(batch, min(firstQuery + line, ROWS_END - 1));
  barrier();
  int most = 0;
  for (int line = 0; line < TILE_QUERIES; ++line)
    most = max(most, keyLimits[line]);
  return most;
}
#else
int keysSeenBy(int batch, int firstQuery) { return KEYS; }
#endif
