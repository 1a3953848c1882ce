#pragma once

#include "program/ProgramFile.h"

#include <deque>

namespace pumice::engine {

/// What a loaded program keeps of its data in host memory: the weights that the host reads, and the
/// first contents of state where they are not zeros.
class HostStores {
public:
  struct Part {
    uint64_t offset;
    Bytes bytes;
  };

  /// Reads the state.
  explicit HostStores(const ProgramFile &file);
  /// Reads the plan's constants.
  void load(const ProgramFile &file, const fb::Plan &plan);

  Bytes weight(uint32_t store) const {
    return parts_[store].empty() ? Bytes() : parts_[store].front().bytes;
  }
  std::span<const Part> firstState(uint32_t store) const { return parts_[store]; }
  /// Empty unless the store is loaded and holds a replaceable weight.
  MutableBytes replaceable(uint32_t store) const { return replaceable_[store]; }
  uint64_t bytesHeld() const;

private:
  std::vector<std::vector<Part>> parts_;
  std::vector<MutableBytes> replaceable_;
  std::deque<Block> memory_;
};

} // namespace pumice::engine
