// What the two halves of `validate` share.
#pragma once

#include "program/Schema.h"
#include "support/Failure.h"

namespace pumice::engine {

inline void expect(bool holds, const char *problem) {
  if (!holds)
    malformed(problem);
}

inline void expectIndex(uint64_t index, uint64_t count, const char *what) {
  if (index >= count)
    malformed("it names ", what, " ", index, " of ", count);
}

template <class Enum> void expectKnown(Enum value, const char *what) {
  if (value > Enum::MAX)
    raise(PUMICE_ERROR_FILE, "the program uses ", what, " number ", static_cast<int>(value),
          ", which this runtime does not know. Update the runtime, or lower the model again.");
}

/// The verifier aligns a vector's length, not its elements.
template <class Vector> void expectAligned(const Vector *vector) {
  expect(list(vector).empty() ||
             reinterpret_cast<uintptr_t>(vector->Data()) % alignof(uint64_t) == 0,
         "a list in it is misaligned");
}

template <class Vector> auto entry(const Vector *vector, uint32_t index, const char *what) {
  expectIndex(index, list(vector).size(), what);
  return vector->Get(index);
}

/// The program's stores must have been checked.
void validatePlan(const fb::Program &program, const fb::EntryPoint &entryPoint,
                  const fb::Plan &plan);

} // namespace pumice::engine
