#pragma once

#include "gpu/Copier.h"

#include <unordered_map>

namespace pumice::engine {

/// Device memory for the tensors that pass into and out of branches and loops. Only copies touch
/// it.
class DeviceBlocks {
public:
  DeviceBlocks(const Device &device, Copier &copier, size_t count, bool poison)
      : device_(device), copier_(copier), poison_(poison), blocks_(count) {}

  bool canHold(uint64_t size) const {
    return size != 0 && size <= device_.physical().largestBuffer();
  }
  /// One row of `size` bytes. Growing loses the contents. With `keep`, a part was written already.
  Rows take(uint32_t block, uint64_t size, bool keep);
  /// Puts the next copy after the earlier ones that it depends on. Either buffer may be null. One
  /// that is not a block must be only read in a batch, or written once in each place.
  void prepareCopy(VkBuffer from, VkBuffer to);

  uint64_t bytes() const;
  void trim();

private:
  const Device &device_;
  Copier &copier_;
  bool poison_;
  std::vector<std::unique_ptr<Buffer>> blocks_;
  /// For each block, the barriers that there had been at its last read and write.
  struct LastUse {
    uint64_t read = 0;
    uint64_t written = 0;
  };
  std::unordered_map<VkBuffer, LastUse> lastUses_;
  uint64_t barriers_ = 1;
  uint64_t copies_ = 0;
};

} // namespace pumice::engine
