#pragma once

#include "pumice/Codegen/Codegen.h"
#include "pumice/Emit/ProgramFile.h"

namespace pumice {

/// Appends the packed forms of the weights to the graph, which must outlive the file.
ProgramFile emitProgram(Graph &graph, const Plan &plan, const Code &code, const Target &target);

/// The archive's nodes whose work the kernel does, in the archive's order.
std::vector<NodeId> nodesOf(const Graph &graph, const Kernel &kernel);

} // namespace pumice
