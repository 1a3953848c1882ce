#pragma once

#include "program/Schema.h"

#include <vector>

namespace pumice::engine {

/// Where a temporary that passes through control flow is held.
enum class Residence : uint8_t {
  Host,
  WithSource, ///< On the device whenever its value comes from there.
  Device,
};

/// What the steps of a plan imply for its host tensors.
struct HostLayout {
  HostLayout(const fb::EntryPoint &entryPoint, const fb::Plan &plan);

  /// For each temporary, the block of memory that holds it. Temporaries whose
  /// lifetimes do not meet share one.
  std::vector<uint32_t> blockOf;
  uint32_t blockCount = 0;
  bool hasControlFlow = false;
  /// For each tensor. Without control flow, all are `Host`.
  std::vector<Residence> residence;
  /// Whether any download leaves its tensor on the device.
  bool keepsDownloads = false;
  /// For each tensor, whether anything uses it but an upload, or a copy that the device can make.
  std::vector<bool> neededOnHost;
  /// For each tensor, whether it is the source of a copy.
  std::vector<bool> copied;
  /// For each tensor, whether any step but a download uses it.
  std::vector<bool> usedAfterDownload;
  /// From this top-level step on, nothing writes or replaces an Output buffer, so a download can
  /// leave its tensor there.
  uint32_t firstSettledStep = 0;
};

} // namespace pumice::engine
