#pragma once

#include "pumice/Codegen/Codegen.h"
#include "pumice/Emit/ProgramFile.h"

namespace pumice {

/// One way to compute an entry point.
struct CompiledPlan {
  std::string name;
  /// What its kernels were made for. It requires only as much of that as they use.
  Target target;
  /// The model as this plan has rewritten it.
  const Module *module;
  /// The outermost graph comes first.
  std::vector<CompiledGraph> graphs;
};

struct CompiledEntryPoint {
  std::string name;
  const Module *module;
  /// In order of preference, so the one that needs least is last. All have the same inputs and
  /// outputs, and lay out state alike. Weights that they pack alike are stored once.
  std::vector<CompiledPlan> plans;
};

/// What a program says of itself.
struct ProgramFacts {
  std::string target;
  /// The lowering flags.
  std::vector<std::string> options;
  std::map<std::string, std::string> metadata;
  bool usesHalves = false;
};

/// Appends the packed forms of the weights to the graphs, which must outlive the file. States of
/// the same name are one.
ProgramFile emitProgram(std::span<const CompiledEntryPoint> entryPoints, const ProgramFacts &facts);

/// The archive's nodes whose work the kernel does, in the archive's order.
std::vector<NodeId> nodesOf(const Graph &graph, const PlacedKernel &placed);

} // namespace pumice
