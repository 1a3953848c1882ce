#include "Common/Shapes.h"

#include "pumice/Ops/Definition.h"

#include <numeric>

namespace pumice::ops {
namespace {

bool mayBeOne(Expr size) { return isEqual(size, 1) != Expr(0); }

Expr broadcastSizes(Builder &b, Expr first, Expr second) {
  if (first == second || second == Expr(1))
    return first;
  if (first == Expr(1))
    return second;
  if (!mayBeOne(first) && !mayBeOne(second))
    return sameSize(b, first, second);
  b.guard(either(isEqual(first, second), either(isEqual(first, 1), isEqual(second, 1))),
          concat("the sizes ", first, " and ", second, " must be equal, or one of them 1"));
  return mayBeOne(second) ? select(isEqual(first, 1), second, first) : second;
}

} // namespace

size_t wrapAxis(int64_t dim, size_t rank) {
  auto count = std::max<int64_t>(static_cast<int64_t>(rank), 1);
  require(-count <= dim && dim < count, "dimension ", dim, " is out of range for rank ", rank);
  return static_cast<size_t>(dim < 0 ? dim + count : dim);
}

std::vector<bool> axisMask(const Ints &dims, size_t rank) {
  std::vector<bool> mask(rank);
  for (int64_t dim : dims)
    if (size_t axis = wrapAxis(dim, rank); axis < rank)
      mask[axis] = true;
  return mask;
}

Ints firstAxes(size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Expr wrapPosition(Expr position, Expr extent) {
  return select(isLess(position, 0), position + extent, position);
}

Expr sameSize(Builder &b, Expr first, Expr second) {
  if (first == second)
    return first;
  b.guard(isEqual(first, second), concat("the sizes ", first, " and ", second, " must be equal"));
  bool secondIsSimpler =
      second.constant() || (!first.constant() && second->operands.size() < first->operands.size());
  return secondIsSimpler ? second : first;
}

Shape broadcastShapes(Builder &b, const Shape &first, const Shape &second) {
  if (first.size() < second.size())
    return broadcastShapes(b, second, first);
  Shape shape = first;
  size_t added = first.size() - second.size();
  for (size_t axis = 0; axis < second.size(); ++axis)
    shape[added + axis] = broadcastSizes(b, first[added + axis], second[axis]);
  return shape;
}

void guardBroadcast(Builder &b, const Shape &from, const Shape &to) {
  require(from.size() <= to.size(), "the shape ", from, " does not broadcast to ", to);
  Shape trailing = axesFrom(to, to.size() - from.size());
  for (size_t axis = 0; axis < from.size(); ++axis)
    if (from[axis] != trailing[axis] && from[axis] != Expr(1))
      b.guard(either(isEqual(from[axis], trailing[axis]), isEqual(from[axis], 1)),
              concat("the size ", from[axis], " must be 1 or ", trailing[axis]));
}

Index broadcastIndex(const Index &at, const Shape &from, const Shape &to) {
  size_t added = to.size() - from.size();
  Index source = axesFrom(at, added);
  for (size_t axis = 0; axis < from.size(); ++axis)
    if (from[axis] != to[added + axis])
      source[axis] *= negation(isEqual(from[axis], 1));
  return source;
}

} // namespace pumice::ops
