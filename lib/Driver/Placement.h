#pragma once

#include "pumice/Fusion/FusedGraph.h"

namespace pumice {

/// Marks as Folded the nodes whose live values are all constant.
void markFoldedNodes(Module &module);

void moveToCpu(Module &module, Graph &graph, const std::vector<Eviction> &evictions);

bool hasUnsupportedNodes(const Module &module);

/// Throws an error that lists the nodes on the CPU, if there is one.
void refuseCpuNodes(const Module &module);

} // namespace pumice
