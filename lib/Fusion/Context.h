// The steps of this stage, in the order in which they run, and what they share.
#pragma once

#include "BindingGroups.h"

#include <set>

namespace pumice::fusion {

/// Every offset of a tensor or a binding is a multiple of this, which all devices accept.
inline constexpr int64_t kAlignment = 256;
/// Host-visible memory is scarce, so a larger dynamic input or output is sized at the call.
inline constexpr int64_t kLargestPlannedTransfer = int64_t{16} << 20;

/// It gets a buffer of its own, so that no binding spans a neighbour that another entry point
/// lacks.
inline bool isSharedState(const Value &value) {
  return value.is<prim::State>() && value.get<prim::State>().isShared;
}

struct Context : FusionInputs {
  Graph &graph;
  FusedGraph fused;

  std::vector<bool> constant;
  std::vector<std::vector<ValueId>> users;
  /// GPU values that the host reads, which are written in its layout.
  std::vector<bool> exported;
  /// The physical order of each value, once it is decided.
  std::map<ValueId, std::vector<unsigned>> orders;
  /// Values that are written into a state's memory.
  std::map<ValueId, ValueId> aliases;
  /// Becomes `fused.status` if a kernel writes it.
  ValueId status = 0;
  BindingGroups groups;
  /// Tensors whose bound is past a binding's range, and whose size each call must keep within it.
  std::set<ValueId> guarded;

  ValueId memoryOf(ValueId id) const { return aliases.contains(id) ? aliases.at(id) : id; }
  DType elementOf(ValueId id) const { return precisions.elementOf(graph, id); }
  Home homeOf(ValueId id) const;
  /// All but its place. Its order must be decided.
  Storage storageOf(ValueId id) const;
  /// Takes note of the values that were appended to the graph, and of what `changed` now loads.
  void adoptNewValues(std::optional<ValueId> changed = {});
};

/// Fills `fused.regions` and `aliases`: each state is updated in place or by a copy at the end.
void placeStateUpdates(Context &context);
/// Fills `fused.kernels`, `fused.steps` and `orders`. Every kernel that it makes fits the target.
void formKernels(Context &context);
/// Fills each kernel's `fewRows`.
void absorbAtFewRows(Context &context);
/// Adds the kernels that take the keys of attention in parts while there are few queries.
void splitKeysAtFewRows(Context &context);
/// Orders each segment into waves, and adds the transfers around it.
void formWaves(Context &context);
/// Fills `fused.tensors`, but for their places in memory, and guards what kernels can address.
void assignStorage(Context &context);
/// What the memory planner sets aside for a tensor that is not sized at the call.
int64_t bytesAtBound(const Storage &storage);
/// Fills `fused.buffers` and `fused.images`, and places each tensor.
void planMemory(Context &context);
void assignBindings(Context &context);
void placeBarriers(Context &context);

} // namespace pumice::fusion
