// A bitonic sort of each row's positions, in the result itself. Every comparison points the same way,
// so a partner past the end can be ignored and the length need not be a power of two.
//
// Hooks: finish(row, vector, positions) stores a vector; positionAt and setPosition(row, slot) touch one
// element; precedes(row, a, b) compares the keys at two positions.

void order(int row, int low, int high) {
  if (row >= ROWS_END || high >= LENGTH)
    return;
  int a = positionAt(row, low), b = positionAt(row, high);
  // Equal keys keep their order.
  if (a < b ? precedes(row, b, a) : !precedes(row, a, b)) {
    setPosition(row, low, b);
    setPosition(row, high, a);
  }
}

void main() {
  int part = THREAD % PARTS, row = ROWS_BEGIN + WORKGROUP * (THREADS / PARTS) + THREAD / PARTS;
  for (int vector = part; vector * 4 < LENGTH && row < ROWS_END; vector += PARTS)
    finish(row, vector, int[](vector * 4, vector * 4 + 1, vector * 4 + 2, vector * 4 + 3));

  int pairs = LENGTH > 1 ? 1 << findMSB(LENGTH - 1) : 0;
  for (int run = 1; run <= pairs; run *= 2) {
    for (int distance = run; distance > 0; distance /= 2) {
      memoryBarrierBuffer();
      barrier();
      for (int pair = part; pair < pairs; pair += PARTS) {
        int low = (pair & -distance) * 2 + (pair & (distance - 1));
        order(row, low, low ^ (distance == run ? 2 * run - 1 : distance));
      }
    }
  }
}
