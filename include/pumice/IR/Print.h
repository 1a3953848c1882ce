// The text form of a graph of primitives.
#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// The signature, guards and live values.
std::string toString(const Graph &graph);

} // namespace pumice
