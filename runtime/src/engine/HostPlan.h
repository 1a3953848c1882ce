#pragma once

#include "program/Schema.h"

#include <vector>

namespace pumice::engine {

/// What the steps of a program imply for its host tensors.
struct HostPlan {
  explicit HostPlan(const fb::Program &program);

  /// For each temporary and state tensor, the block of memory that holds it. Temporaries whose
  /// lifetimes do not meet share one.
  std::vector<uint32_t> blockOf;
  uint32_t blockCount = 0;
  /// For each tensor, whether anything but an upload uses it.
  std::vector<bool> neededOnHost;
  /// From this top-level step on, nothing writes or replaces an Output buffer, so a download can
  /// leave its tensor there.
  uint32_t firstSettledStep = 0;
};

} // namespace pumice::engine
