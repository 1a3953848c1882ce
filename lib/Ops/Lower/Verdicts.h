// The verdicts that do not come from an operator's definition.
#pragma once

#include "pumice/Ops/Lower.h"

namespace pumice::ops {

/// Before lowering: moves to the CPU the nodes that the user asked for.
void applyCpuRequests(std::vector<SourceNode> &nodes, const LoweringOptions &options);

/// After lowering: moves float64 work to the CPU, marks the nodes that left no live value as
/// folded, and gives each value the placement and the precision of its node.
void settleVerdicts(Module &module, const LoweringOptions &options);

} // namespace pumice::ops
