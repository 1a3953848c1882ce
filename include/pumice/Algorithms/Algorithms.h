// Says which dispatches compute each primitive, so that it fills the device however it is shaped.
#pragma once

#include "pumice/Algorithms/Choice.h"
#include "pumice/IR/Graph.h"

namespace pumice {

struct ChosenAlgorithm {
  /// Of the value that it computes.
  std::string name;
  std::vector<NodeId> sources;
  Choice decision;
};

/// Nodes that no kernel for the target can run.
struct Unfit {
  std::vector<NodeId> nodes;
  std::string reason;
};

struct Algorithms {
  std::vector<ChosenAlgorithm> chosen;
  std::vector<Unfit> movedToCpu;
};

/// Rewrites each value as the passes of its algorithm, which are primitives again. Afterwards there
/// is no Fourier transform, and a sort on the GPU fits a workgroup. Runs after `simplify`.
Algorithms chooseAlgorithms(Graph &graph, Chooser &chooser, bool mayUseHalves);

/// Rewrites what only the GPU runs, attention or a sort that keeps fewer positions than it has
/// keys, as plainer primitives.
void expandToPlain(Graph &graph, ValueId id);

} // namespace pumice
