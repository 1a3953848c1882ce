// Finds the inputs whose layout in memory, and not only their values, can change PyTorch's answer.
#pragma once

#include "pumice/Import/Model.h"

#include <unordered_map>
#include <unordered_set>

namespace pumice {

/// Follows the traced nodes of one block. A layout matters to `as_strided`, and where a write on
/// one side of a `reshape` or `contiguous` is followed by a read on the other.
class LayoutDependence {
public:
  explicit LayoutDependence(const Model &model) : model_(model) {}

  /// Takes the functional form of a node, and the tensor that it writes.
  void follow(const ModelNode &node, std::optional<ValueRef> destination);
  void noteRead(ValueRef tensor);
  void noteDependence(ValueRef tensor) { dependent_.push_back(tensor); }
  bool isAnyDependent() const { return !dependent_.empty(); }

  /// Gives each such input the layout of its example.
  void requireLayouts(std::vector<ModelPort> &inputs) const;

private:
  /// The tensors of a region surely share memory, and those of a family may.
  struct Kinship {
    ValueRef region;
    ValueRef family;
    /// When the region began, counted in nodes.
    size_t since = 0;
  };
  Kinship kinshipOf(ValueRef tensor) const;

  const Model &model_;
  size_t time_ = 0;
  std::unordered_map<ValueRef, Kinship> kinships_;
  /// For each family: when each of its regions was last written.
  std::unordered_map<ValueRef, std::unordered_map<ValueRef, size_t>> writes_;
  /// The operands whose layout a result may inherit.
  std::unordered_multimap<ValueRef, ValueRef> patterns_;
  std::vector<ValueRef> dependent_;
  /// The families that are addressed from the start of their storage.
  std::unordered_set<ValueRef> addressedFromStart_;
};

} // namespace pumice
