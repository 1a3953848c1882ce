#pragma once

#include "pumice/Codegen/Codegen.h"
#include "pumice/Emit/ProgramBuilder.h"

namespace pumice {

/// Appends, for each weight and state, a map whose dense elements are its bytes in GPU memory.
std::map<ValueId, ValueId> packWeights(Graph &graph, const Plan &plan);

void addBuffersAndImages(ProgramBuilder &builder, const Plan &plan,
                         const std::map<ValueId, ValueId> &packed);

/// States the least that a device must offer, which may be well under what the target does.
void addRequirements(ProgramBuilder &builder, std::span<const CompiledGraph> graphs,
                     const Target &target);

} // namespace pumice
