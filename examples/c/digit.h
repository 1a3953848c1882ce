/* What both examples give to the model in examples/digits, and how they show its answer. */
#ifndef DIGIT_H
#define DIGIT_H

#include <pumice/pumice.h>

#include <stdio.h>
#include <stdlib.h>

enum { DIGIT_COUNT = 10 };

static const int64_t kImageShape[] = {1, 8, 8};
static const uint8_t kSeven[8][8] = {
    {0, 0, 14, 16, 16, 16, 10, 0}, {0, 0, 3, 4, 4, 15, 6, 0},  {0, 0, 0, 0, 5, 15, 0, 0},
    {0, 1, 8, 10, 15, 14, 7, 0},   {0, 2, 9, 16, 12, 7, 2, 0}, {0, 0, 3, 16, 2, 0, 0, 0},
    {0, 0, 9, 12, 0, 0, 0, 0},     {0, 0, 14, 7, 0, 0, 0, 0},
};

static inline void check(pumice_status status) {
  if (status != PUMICE_OK) {
    fprintf(stderr, "%s\n", pumice_last_error());
    exit(1);
  }
}

static inline void printDigit(const pumice_program *program, const float *probabilities) {
  int best = 0;
  for (int digit = 1; digit < DIGIT_COUNT; ++digit)
    if (probabilities[digit] > probabilities[best])
      best = digit;
  const pumice_device_info *device = pumice_program_device(program);
  printf("This is a %d, with probability %.4f, says %s.\n", best, probabilities[best],
         device ? device->name : "the CPU");
}

#endif
