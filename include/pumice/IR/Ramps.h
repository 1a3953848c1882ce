// Recognising positions that count up along a loop, such as `start + arange(n)`.
#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// `scalar`, with the nearest few layers of the maps that it loads replaced by their bodies.
/// Those that are placed on the CPU stay, unless it is `forCpu`.
Scalar throughMaps(const Graph &graph, Scalar scalar, bool forCpu = false);

/// If the integer `scalar` is `variable` plus something that does not use it: that something.
std::optional<Scalar> offsetOfRamp(Scalar scalar, Expr variable);

/// Whether `position` differs for any two values of `variable`, whatever the other variables are,
/// unless a check in it fails the call.
bool isDistinctAlong(const Graph &graph, Expr position, Expr variable);

/// Whether updates that differ in the inner `variable` cannot collide.
bool separatesUpdates(const Graph &graph, const prim::Scatter &scatter, Expr variable);

/// Whether updates that collide can all be applied at once, since their order does not matter.
bool combinesAtomically(Combine combine, DType dtype);

} // namespace pumice
