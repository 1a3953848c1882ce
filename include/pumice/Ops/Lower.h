#pragma once

#include "pumice/Import/Model.h"
#include "pumice/Support/FlagUses.h"

#include <set>

namespace pumice {

/// A user's definition of an operator: a model whose inputs are named as its arguments are.
struct OwnOperator {
  /// Such as "mylib.blend", for all overloads, or "mylib.blend.default".
  std::string name;
  std::string path;
  std::shared_ptr<const Model> definition;
};
/// A node takes the first that fits it, and otherwise the registry's definition.
using OwnOperators = std::vector<OwnOperator>;

/// A name that matches no operator, or a path that matches no module, is a usage error.
struct LoweringOptions {
  /// Each is "aten.cumsum", for all overloads, or "aten.cumsum.default".
  std::vector<std::string> cpuOps;
  /// Each is a module's path or a pattern, and covers the modules within it.
  std::vector<std::string> cpuModules;
  std::vector<std::string> fp32Modules;
  OwnOperators ownOperators;
  /// Weights that can be set after loading, by their paths or those of their modules.
  std::vector<std::string> replaceable;
  bool cpuOnly = false;
  /// Records unsupported nodes instead of throwing. Such a graph can be reported, but not run.
  bool keepGoing = false;
  /// The paths of the buffers that are state of other entry points too.
  std::set<std::string> sharedState;
  FlagUses flagUses;
};

/// Gives each node of `model` its verdict and its primitives. A node that leaves no live value is
/// Folded. One whose values are constant keeps its verdict, since a later pass decides what folds.
Module lowerToPrimitives(const Model &model, const LoweringOptions &options = {});

/// Throws an error that lists every unsupported node, if there is one.
void refuseUnsupportedNodes(const Module &module);

} // namespace pumice
