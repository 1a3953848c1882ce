#pragma once

#include "gpu/Device.h"

namespace pumice::engine {

/// False if the path names something else, which must not be replaced.
bool mayHoldPipelineCache(const std::string &path);

/// A Vulkan pipeline cache that is kept in a file. Drivers do not survive all damage, so the file
/// has a checksum that also covers the driver's identity; one that does not match is ignored.
class PipelineCache {
public:
  PipelineCache(const Device &device, std::string path);

  VkPipelineCache handle() const { return cache_.get(); }
  /// Replaces the file if there is something new. A cache only saves time, so failure is silent.
  void save() const;

private:
  const Device &device_;
  std::string path_;
  uint64_t loadedChecksum_ = 0;
  Owned<VkPipelineCache> cache_;
};

} // namespace pumice::engine
