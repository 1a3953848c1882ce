// Axes, indices and broadcasting.
#pragma once

#include "pumice/IR/Axes.h"
#include "pumice/Ops/Operand.h"

namespace pumice::ops {

/// `dim` counted from the front. Rank 0 accepts 0 and -1, as in PyTorch, and gives 0.
size_t wrapAxis(int64_t dim, size_t rank);
/// For each axis, whether `dims` names it.
std::vector<bool> axisMask(const Ints &dims, size_t rank);
/// 0, 1, ... up to, but without, `count`.
Ints firstAxes(size_t count);
/// A position that may count from the end, counted from the front.
Expr wrapPosition(Expr position, Expr extent);

/// Refuses calls in which the sizes differ. Gives the simpler of the two.
Expr sameSize(Builder &b, Expr first, Expr second);
/// Follows the sizes of the call, and refuses calls in which the shapes do not broadcast.
Shape broadcastShapes(Builder &b, const Shape &first, const Shape &second);
/// Refuses calls in which `from` does not broadcast to `to`.
void guardBroadcast(Builder &b, const Shape &from, const Shape &to);
/// Where the element `at` of `to` lies in `from`, which broadcasts to it.
Index broadcastIndex(const Index &at, const Shape &from, const Shape &to);

} // namespace pumice::ops
