// Splits a graph between the GPU and the CPU.
#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// Values that run one after another on one side.
struct Region {
  bool onCpu = false;
  /// Operands first. A Read belongs to no side: it stands in the first region where its operands
  /// are ready, after every value of that region that does not wait for it.
  std::vector<ValueId> values;
  /// Tensors computed on the other side that this region is the first on its own side to load.
  std::vector<ValueId> crossing;
  /// Their size.
  Expr crossingBytes;
};

/// Orders the live values that are computed at each call, so neither inputs, state nor constants,
/// into the fewest regions that each depend only on earlier ones. Sides alternate. Reads alone make
/// one CPU region, and a graph that computes nothing has no region.
std::vector<Region> partition(const Graph &graph);

} // namespace pumice
