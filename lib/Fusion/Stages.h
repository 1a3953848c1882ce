// The planner's stages, in the order in which they run.
#pragma once

#include "pumice/Fusion/FusedGraph.h"

#include <set>

namespace pumice::planning {

/// Every offset of a tensor or a binding is a multiple of this, which all devices accept.
inline constexpr int64_t kAlignment = 256;

/// A kernel that the target cannot run as it is.
struct Obstacle {
  size_t kernel;
  /// Set if this tensor cannot be cut into windows. Otherwise there are too many operands.
  std::optional<ValueId> oversized;
  /// If not empty, why cutting the kernel up would not help.
  std::string whyHopeless;
};

/// One attempt at a plan.
struct Planner {
  Graph &graph;
  const Target &target;
  const PlanOptions &options;
  /// Values that earlier attempts found must anchor their own kernel.
  const std::set<ValueId> &unfused;

  FusedGraph fused;
  std::vector<bool> constant;
  std::vector<std::vector<ValueId>> users;
  /// GPU values that the host reads, which are written in its layout.
  std::vector<bool> exported;
  /// The dtype that each value is stored in, if it is stored.
  std::vector<DType> element;
  /// Values that may hold numbers beyond the range of a half.
  std::vector<bool> huge;
  /// The physical order of each value, once it is decided.
  std::map<ValueId, std::vector<unsigned>> orders;
  /// Values that are written into a state's memory.
  std::map<ValueId, ValueId> aliases;
  std::vector<Obstacle> obstacles;

  ValueId memoryOf(ValueId id) const { return aliases.contains(id) ? aliases.at(id) : id; }
};

/// Fills `plan.regions` and `aliases`: each state is updated in place or by a copy at the end.
void placeStateUpdates(Planner &planner);
/// Fills `element` and `huge`.
void choosePrecision(Planner &planner);
/// Fills `plan.kernels`, `plan.steps` and `orders`.
void fuse(Planner &planner);
/// Fills each kernel's `fewRows` and `skipped`.
void absorbAtFewRows(Planner &planner);
/// Lists each kernel's operands, and orders each segment into waves.
void schedule(Planner &planner);
/// Fills `plan.tensors`, but for their places in memory.
void assignStorage(Planner &planner);
/// What the memory planner sets aside for a tensor that is not sized at the call.
int64_t bytesAtBound(const Storage &storage);
/// Fills `plan.buffers` and `plan.images`, and places each tensor.
void planMemory(Planner &planner);
/// Gives each kernel its launches.
void cutWindows(Planner &planner);
void assignBindings(Planner &planner);
void placeBarriers(Planner &planner);

/// Rewrites the graph so that the next attempt gets further. Returns false if nothing would help.
bool remedy(Planner &planner, const Obstacle &obstacle, std::set<ValueId> &unfused);

} // namespace pumice::planning
