#pragma once

#include "pumice/Fusion/FusedGraph.h"

namespace pumice::fusion {

/// Tensors that memory planning must keep within one binding's reach of each other. So a kernel's
/// bindings can be counted before any tensor has its place.
class BindingGroups {
public:
  struct Member {
    ValueId tensor;
    Home home;
    /// At most, with padding. Nothing for a tensor that needs a buffer or windows of its own.
    std::optional<int64_t> bytes;
  };

  /// The tensor that stands for the group.
  ValueId groupOf(ValueId tensor) const;
  /// Joins groups of at most `capacity` bytes until `members` lie in no more than `bindings` of
  /// them. If that cannot be done, changes nothing and returns false.
  bool fit(std::span<const Member> members, int64_t bindings, int64_t capacity);

private:
  std::map<ValueId, ValueId> parents_;
  /// By the tensor that stands for it, for a group of several.
  std::map<ValueId, int64_t> bytes_;
};

} // namespace pumice::fusion
