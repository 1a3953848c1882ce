// Computes, while lowering, what depends on weights alone.
#pragma once

#include "pumice/Ops/Operand.h"

namespace pumice::ops {

/// Whether they all depend on weights and constant sizes alone.
bool areConstant(const Graph &graph, const Tensors &tensors);

/// Computes constants of `from`, and gives them as weights of the builder's graph.
Tensors storedAsWeights(Builder &b, const Graph &from, const Tensors &constants);

/// The value of a bool that has no variables, if it is the same at every call.
std::optional<bool> knownTruth(Builder &b, Scalar condition);

} // namespace pumice::ops
