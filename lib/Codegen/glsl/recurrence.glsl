// The steps of a recurrent layer. Hook: advance(turn, group) computes the share of one of the
// STEP_GROUPS workgroups in the step BATCH_BEGIN + turn, from the step before it.

void main() {
#if RESIDENT
  [[dont_unroll]] for (int turn = 0; turn < BATCH_END - BATCH_BEGIN; ++turn) {
    [[dont_unroll]] for (int group = 0; group < STEP_GROUPS; ++group) {
      advance(turn, group);
      memoryBarrierBuffer();
      barrier();
    }
  }
#else
  advance(dispatchRound, WORKGROUP);
#endif
}
