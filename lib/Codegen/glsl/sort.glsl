// A bitonic sort of each row in shared memory, which holds CAPACITY keys for it. Every comparison points
// the same way, so a partner past the end can be ignored and LENGTH need not be a power of two.
//
// Hooks: keyAt(row, position) gives a Key, and precedes(a, b) compares two. finish(row, vector,
// positions) stores a vector.

shared Key keys[THREADS / PARTS * CAPACITY];
shared int positions[THREADS / PARTS * CAPACITY];

void order(int low, int high) {
  Key a = keys[low], b = keys[high];
  int from = positions[low], to = positions[high];
  // Equal keys keep their order.
  if (precedes(b, a) || (a == b && to < from)) {
    keys[low] = b;
    keys[high] = a;
    positions[low] = to;
    positions[high] = from;
  }
}

void main() {
  int part = THREAD % PARTS, row = ROWS_BEGIN + WORKGROUP * (THREADS / PARTS) + THREAD / PARTS;
  int start = THREAD / PARTS * CAPACITY, count = row < ROWS_END ? LENGTH : 0;
  for (int position = part; position < count; position += PARTS) {
    keys[start + position] = keyAt(row, position);
    positions[start + position] = position;
  }

  int pairs = LENGTH > 1 ? 1 << findMSB(LENGTH - 1) : 0;
  [[dont_unroll]] for (int run = 1; run <= pairs; run *= 2) {
    [[dont_unroll]] for (int distance = run; distance > 0; distance /= 2) {
      barrier();
      for (int pair = part; pair < pairs; pair += PARTS) {
        int low = (pair & -distance) * 2 + (pair & (distance - 1));
        int high = low ^ (distance == run ? 2 * run - 1 : distance);
        if (high < count)
          order(start + low, start + high);
      }
    }
  }
  barrier();

  for (int first = COLUMNS_BEGIN + part * 4; first < COLUMNS_END && row < ROWS_END; first += PARTS * 4) {
    int sorted[4];
    [[unroll]] for (int lane = 0; lane < 4; ++lane)
      sorted[lane] = first + lane < count ? positions[start + first + lane] : 0;
    finish(row, first / 4, sorted);
  }
}
