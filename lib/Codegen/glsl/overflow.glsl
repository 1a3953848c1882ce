// Runs the kernel, and then fails the call if it narrowed a finite number that no half holds.
#undef main
void main() {
  compute();
  if (leastExcess < 0xff000000u - 0x8effe000u)
    FAIL_CALL
}
