// Interval arithmetic on bodies, which spares the check of a value that cannot overflow.
#include "Analyses.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pumice {
namespace precision {
namespace {

constexpr Bounds kUnbounded{-INFINITY, INFINITY};

Bounds productOf(Bounds a, Bounds b) {
  if (std::isinf(a.magnitude()) || std::isinf(b.magnitude()))
    return kUnbounded;
  auto [lowest, highest] = std::minmax(
      {a.lowest * b.lowest, a.lowest * b.highest, a.highest * b.lowest, a.highest * b.highest});
  return {lowest, highest};
}

Bounds boundsOfFunction(Scalar part, Bounds a, Bounds b) {
  switch (part.op()) {
  case ScalarOp::Convert:
  case ScalarOp::Check:
    return a;
  case ScalarOp::Narrow:
    return part->stored == DType::BF16 ? productOf(a, {1, 1.01}) : boundsOfType(part);
  case ScalarOp::Neg:
    return {-a.highest, -a.lowest};
  case ScalarOp::Abs:
    return {0, a.magnitude()};
  case ScalarOp::Add:
    return {a.lowest + b.lowest, a.highest + b.highest};
  case ScalarOp::Sub:
    return {a.lowest - b.highest, a.highest - b.lowest};
  case ScalarOp::Mul:
    return productOf(a, b);
  case ScalarOp::Min:
    return {std::min(a.lowest, b.lowest), std::min(a.highest, b.highest)};
  case ScalarOp::Max:
    return {std::max(a.lowest, b.lowest), std::max(a.highest, b.highest)};
  case ScalarOp::Select:
    return {std::min(a.lowest, b.lowest), std::max(a.highest, b.highest)};
  case ScalarOp::And:
    return b.lowest >= 0 ? Bounds{0, b.highest} : kUnbounded;
  case ScalarOp::Or:
    return a.lowest >= 0 && b.lowest >= 0 ? Bounds{0, a.highest + b.highest} : kUnbounded;
  case ScalarOp::ShiftLeft: {
    double highest = a.highest * std::exp2(b.highest);
    return a.lowest >= 0 && b.lowest >= 0 && highest <= INT32_MAX ? Bounds{0, highest} : kUnbounded;
  }
  case ScalarOp::ShiftRight:
    return {std::min(a.lowest, 0.0), std::max(a.highest, 0.0)};
  case ScalarOp::Sin:
  case ScalarOp::Cos:
  case ScalarOp::Tanh:
  case ScalarOp::Erf:
    return {-1, 1};
  default:
    return kUnbounded;
  }
}

} // namespace

Bounds boundsOfType(Scalar leaf) {
  if (leaf->stored == DType::F16)
    return {-kLargestHalf, kLargestHalf};
  if (leaf.op() == ScalarOp::Partial || isFloating(leaf->stored) || byteSize(leaf->stored) > 2)
    return kUnbounded;
  return {identityOf(Combine::Max, leaf->stored).constant().value_or(0),
          identityOf(Combine::Min, leaf->stored).constant().value_or(0)};
}

Bounds boundsOf(Scalar body, const std::function<Bounds(Scalar leaf)> &ofLoadOrPartial) {
  std::unordered_map<Scalar, Bounds> known;
  auto compute = [&](Scalar part) -> Bounds {
    if (part.type() == DType::Bool)
      return {0, 1};
    if (std::optional<double> constant = part.constant())
      return std::isfinite(*constant) ? Bounds{*constant, *constant} : kUnbounded;
    if (part.op() == ScalarOp::Load || part.op() == ScalarOp::Partial)
      return ofLoadOrPartial(part);
    if (part.op() == ScalarOp::Symbolic) {
      Expr value = part->index[0];
      return value.isReal() ? kUnbounded
                            : Bounds{static_cast<double>(value.range().lower),
                                     static_cast<double>(value.range().upper)};
    }
    return boundsOfFunction(part, known.at(part.operand(part.op() == ScalarOp::Select ? 1 : 0)),
                            known.at(part->operands.back()));
  };
  forEachPart(body, [&](Scalar part) { known.emplace(part, compute(part)); });
  return known.at(body);
}

} // namespace precision

bool mayOverflowHalf(const Graph &graph, const Precisions &precisions, Scalar body,
                     std::span<const std::optional<Scalar>> partials) {
  using precision::Bounds;
  std::function<Bounds(Scalar)> ofLeaf = [&](Scalar leaf) -> Bounds {
    if (leaf.op() == ScalarOp::Partial) {
      std::optional<Scalar> bound;
      if (std::cmp_less(leaf->bits, partials.size()))
        bound = partials[leaf->bits];
      double magnitude = bound ? precision::boundsOf(*bound, ofLeaf).magnitude() : INFINITY;
      return {-magnitude, magnitude};
    }
    if (auto known = precisions.largest.find(leaf->tensor);
        known != precisions.largest.end() && !graph[leaf->tensor].is<prim::State>())
      return {-known->second, known->second};
    return precisions.halved.contains(leaf->tensor) ? Bounds{-kLargestHalf, kLargestHalf}
                                                    : precision::boundsOfType(leaf);
  };
  return precision::boundsOf(body, ofLeaf).magnitude() > kLargestHalf;
}

} // namespace pumice
