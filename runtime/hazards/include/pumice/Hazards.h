// Proves from a program's byte ranges, for every size that it accepts, that a barrier separates
// any two dispatches that touch the same memory if either writes it, and that each dispatch stays
// inside its bindings. Validation layers see neither, because tensors share buffers.
#pragma once

#include "program_generated.h"

#include <string>
#include <vector>

namespace pumice::hazards {

struct Findings {
  size_t dispatches = 0;
  size_t barriers = 0;
  /// One sentence for each fault that was found, or that could not be ruled out.
  std::vector<std::string> problems;
};

/// The program must have passed the loader's checks.
Findings check(const fb::EntryPoint &entryPoint, const fb::Plan &plan);

} // namespace pumice::hazards
