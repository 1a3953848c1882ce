#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// Marks as Folded the nodes whose live values are all constant.
void markFoldedNodes(Graph &graph);

bool hasUnsupportedNodes(const Graph &graph);

/// Throws an error that lists the nodes on the CPU, if there is one.
void refuseCpuNodes(const Graph &graph);

} // namespace pumice
