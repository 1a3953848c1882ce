#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

/// A name that matches no operator, or a path that matches no module, is a usage error.
struct LoweringOptions {
  /// Each is "aten.cumsum", for all overloads, or "aten.cumsum.default".
  std::vector<std::string> cpuOps;
  /// Each is a module's path, and covers the modules within it.
  std::vector<std::string> cpuModules;
  std::vector<std::string> fp32Modules;
  bool cpuOnly = false;
  /// Records unsupported nodes instead of throwing. Such a graph can be reported, but not run.
  bool keepGoing = false;
};

/// Gives each node of `model` its verdict and its primitives. A node that leaves no live value is
/// Folded. One whose values are constant keeps its verdict, since a later pass decides what folds.
Module lowerToPrimitives(const Model &model, const LoweringOptions &options = {});

/// Throws an error that lists every unsupported node, if there is one.
void refuseUnsupportedNodes(const Module &module);

} // namespace pumice
