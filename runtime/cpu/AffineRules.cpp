#include "AffineRules.h"

namespace pumice::cpu {
namespace {

Affine plusMultiple(Affine a, const Affine &b, int64_t factor) {
  a.base = sum(a.base, product(b.base, factor));
  for (size_t i = 0; i < kBoxRank; ++i)
    a.steps[i] = sum(a.steps[i], product(b.steps[i], factor));
  return a;
}

/// Steps that the divisor divides pass to the quotient. The others must not cross a multiple.
std::optional<Affine> affineQuotient(const Affine &a, const Affine &divisor, const Box &box) {
  if (!divisor.isUniform() || divisor.base <= 0 || !a.boundsIn(box))
    return std::nullopt;
  Affine result;
  Affine rest{a.base};
  for (size_t i = 0; i < kBoxRank; ++i) {
    if (a.steps[i] % divisor.base == 0)
      result.steps[i] = a.steps[i] / divisor.base;
    else
      rest.steps[i] = a.steps[i];
  }
  std::optional<Bounds> bounds = rest.boundsIn(box);
  if (!bounds || floorDiv(bounds->lowest, divisor.base) != floorDiv(bounds->highest, divisor.base))
    return std::nullopt;
  result.base = floorDiv(bounds->lowest, divisor.base);
  return result;
}

std::optional<Affine> byOrder(CpuOp op, const Affine &a, const Affine &b, const Box &box) {
  std::optional<Bounds> left = a.boundsIn(box);
  std::optional<Bounds> right = b.boundsIn(box);
  if (!left || !right)
    return std::nullopt;
  bool below = left->highest < right->lowest;
  bool above = left->lowest > right->highest;
  bool atMost = left->highest <= right->lowest;
  bool atLeast = left->lowest >= right->highest;
  auto choose = [](bool first, const Affine &ifFirst, bool second, const Affine &ifSecond) {
    return first || second ? std::optional(first ? ifFirst : ifSecond) : std::nullopt;
  };
  switch (op) {
  case CpuOp::Min:
    return choose(atMost, a, atLeast, b);
  case CpuOp::Max:
    return choose(atMost, b, atLeast, a);
  case CpuOp::Less:
    return choose(below, {1}, atLeast, {0});
  case CpuOp::AtMost:
    return choose(atMost, {1}, above, {0});
  default:
    return choose(atMost && atLeast, {1}, below || above, {0});
  }
}

} // namespace

std::optional<Affine> applyToAffine(CpuOp op, const Affine &a, const Affine &b, const Box &box) {
  switch (op) {
  case CpuOp::Add:
    return plusMultiple(a, b, 1);
  case CpuOp::Sub:
    return plusMultiple(a, b, -1);
  case CpuOp::Mul:
    if (a.isUniform())
      return plusMultiple({}, b, a.base);
    return b.isUniform() ? std::optional(plusMultiple({}, a, b.base)) : std::nullopt;
  case CpuOp::FloorDiv:
    return affineQuotient(a, b, box);
  case CpuOp::FloorMod: {
    std::optional<Affine> whole = affineQuotient(a, b, box);
    return whole ? std::optional(plusMultiple(a, *whole, -b.base)) : std::nullopt;
  }
  case CpuOp::Min:
  case CpuOp::Max:
  case CpuOp::Equal:
  case CpuOp::Less:
  case CpuOp::AtMost:
    return byOrder(op, a, b, box);
  default:
    return std::nullopt;
  }
}

} // namespace pumice::cpu
