// Combines each of `values` across the PARTS invocations that share a row, and gives all of them
// the result. Those invocations are PART_STRIDE apart. The order is fixed, so sums repeat exactly.
#if PARTS > SHUFFLED_PARTS
shared ${TYPE} ${NAME}Shared[ROW_LANES][THREADS];
#endif

void ${NAME}(inout ${TYPE} values[ROW_LANES], int thread, int part) {
#if SHUFFLED_PARTS > 1
  [[unroll]] for (uint distance = 1; distance < SHUFFLED_PARTS; distance *= 2)
    [[unroll]] for (int lane = 0; lane < ROW_LANES; ++lane)
      values[lane] = ${COMBINE}(values[lane], subgroupShuffleXor(values[lane], distance));
#endif
#if PARTS > SHUFFLED_PARTS
  [[unroll]] for (int lane = 0; lane < ROW_LANES; ++lane)
    ${NAME}Shared[lane][thread] = values[lane];
  barrier();
  // Few enough partial results for each invocation to combine them itself: more are halved first.
  const int remaining = PARTS > 8 * SHUFFLED_PARTS ? 8 * SHUFFLED_PARTS : PARTS;
  [[unroll]] for (int distance = PARTS / 2; distance >= remaining; distance /= 2) {
    [[unroll]] for (int lane = 0; lane < ROW_LANES; ++lane)
      if (part < distance)
        ${NAME}Shared[lane][thread] =
            ${COMBINE}(${NAME}Shared[lane][thread], ${NAME}Shared[lane][thread + distance * PART_STRIDE]);
    barrier();
  }
  int first = thread - part * PART_STRIDE;
  [[unroll]] for (int lane = 0; lane < ROW_LANES; ++lane) {
    values[lane] = ${NAME}Shared[lane][first];
    [[unroll]] for (int other = SHUFFLED_PARTS; other < remaining; other += SHUFFLED_PARTS)
      values[lane] = ${COMBINE}(values[lane], ${NAME}Shared[lane][first + other * PART_STRIDE]);
  }
#endif
}
