#pragma once

#include "pumice/Codegen/Codegen.h"
#include "pumice/Emit/ProgramFile.h"

namespace pumice {

/// The outermost graph comes first. Appends the packed forms of the weights to the graphs, which
/// must outlive the file.
ProgramFile emitProgram(std::span<const CompiledGraph> graphs, const Target &target);

/// The archive's nodes whose work the kernel does, in the archive's order.
std::vector<NodeId> nodesOf(const Graph &graph, const PlannedKernel &planned);

} // namespace pumice
