/* Reads one digit with a program lowered from examples/digits/digits.pt2. */
#include "digit.h"

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: read_digit digits.pumice\n");
    return 2;
  }
  pumice_program *program;
  pumice_instance *instance;
  check(pumice_program_load_file(argv[1], NULL, &program));
  check(pumice_instance_create(program, NULL, &instance));

  pumice_value image = {.kind = PUMICE_TENSOR,
                        .dtype = PUMICE_UINT8,
                        .rank = 3,
                        .shape = kImageShape,
                        .data = kSeven,
                        .size = sizeof kSeven};
  pumice_value probabilities;
  check(pumice_instance_set_input(instance, 0, &image));
  check(pumice_instance_run(instance));
  check(pumice_instance_get_output(instance, 0, &probabilities));
  printDigit(program, probabilities.data);

  pumice_instance_destroy(instance);
  pumice_program_destroy(program);
  return 0;
}
