#pragma once

#include "pumice/Fusion/FusedGraph.h"

namespace pumice {

/// Marks as Folded the nodes whose live values are all constant.
void markFoldedNodes(Module &module);

void markMovedNodes(Module &module, std::span<const Unfit> moved);

bool hasUnsupportedNodes(const Module &module);

/// Throws an error that lists the nodes on the CPU, if there is one.
void refuseCpuNodes(const Module &module);

} // namespace pumice
