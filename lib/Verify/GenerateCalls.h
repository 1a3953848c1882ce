#pragma once

#include "pumice/Verify/Verify.h"

namespace pumice {

/// Calls at the smallest sizes, at odd ones in the middle, and at the largest that the CPU executor
/// gets through in seconds. Sizes meet the guards. Floats are random, and integers are 0 or 1,
/// which suits both indices and masks. The same graph always gives the same calls.
std::vector<TestCall> generateCalls(const Graph &graph);

} // namespace pumice
