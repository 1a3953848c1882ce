// An inclusive scan. PARTS invocations share a row and take a vector each, a stretch at a time.
//
// Hooks: loadTerms(row, vector, terms) gives the identity past the end; finish(row, vector, totals)
// stores; combine(a, b).

shared Term totals[THREADS];

void main() {
  int thread = THREAD, part = thread % PARTS;
  int row = ROWS_BEGIN + WORKGROUP * (THREADS / PARTS) + thread / PARTS;
  Term carried = IDENTITY;
  for (int first = 0; first * 4 < INNER; first += PARTS) {
    int vector = first + part;
    bool live = row < ROWS_END && vector * 4 < INNER;
    Term terms[4] = Term[](IDENTITY, IDENTITY, IDENTITY, IDENTITY);
    if (live)
      loadTerms(row, vector, terms);
    [[unroll]] for (int lane = 1; lane < 4; ++lane)
      terms[lane] = combine(terms[lane - 1], terms[lane]);

    totals[thread] = terms[3];
    barrier();
    for (int distance = 1; distance < PARTS; distance *= 2) {
      Term total = totals[thread];
      if (part >= distance)
        total = combine(totals[thread - distance], total);
      barrier();
      totals[thread] = total;
      barrier();
    }
    Term before = carried;
    if (part > 0)
      before = combine(carried, totals[thread - 1]);
    carried = combine(carried, totals[thread - part + PARTS - 1]);
    barrier();

    [[unroll]] for (int lane = 0; lane < 4; ++lane)
      terms[lane] = combine(before, terms[lane]);
    if (live)
      finish(row, vector, terms);
  }
}
