#pragma once

#include "program/Schema.h"

#include <vector>

namespace pumice::engine {

/// What the steps of a plan imply for its host tensors.
struct HostLayout {
  HostLayout(const fb::EntryPoint &entryPoint, const fb::Plan &plan);

  /// For each temporary, the block of memory that holds it. Temporaries whose
  /// lifetimes do not meet share one.
  std::vector<uint32_t> blockOf;
  uint32_t blockCount = 0;
  /// For each tensor, whether anything but an upload uses it.
  std::vector<bool> neededOnHost;
  /// For each tensor, whether any step but a download uses it.
  std::vector<bool> usedAfterDownload;
  /// From this top-level step on, nothing writes or replaces an Output buffer, so a download can
  /// leave its tensor there.
  uint32_t firstSettledStep = 0;
};

} // namespace pumice::engine
