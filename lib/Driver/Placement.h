#pragma once

#include "pumice/Plan/Plan.h"

namespace pumice {

/// Marks as Folded the nodes whose live values are all constant.
void markFoldedNodes(Graph &graph);

void moveToCpu(Graph &graph, const std::vector<Eviction> &evictions);

bool hasUnsupportedNodes(const Graph &graph);

/// Throws an error that lists the nodes on the CPU, if there is one.
void refuseCpuNodes(const Graph &graph);

} // namespace pumice
