#include "pumice/IR/Ramps.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice {
namespace {

/// Masks and positions are made in a few steps; a long chain of maps is something else.
constexpr int kDeepestChain = 12;
constexpr size_t kMostParts = 256;

/// The position that `checked` was made from, if it is Builder::checkedIndex of `extent`.
std::optional<Scalar> checkedPosition(Scalar checked, Expr extent) {
  if (checked.op() != ScalarOp::Check)
    return std::nullopt;
  Scalar position = checked.operand(0), size = Scalar::of(extent, position.type());
  if (checked.operand(1) != (isAtMost(0, position) & isLess(position, size)))
    return std::nullopt;
  if (position.op() != ScalarOp::Select)
    return position;
  Scalar given = position.operand(2);
  return position == select(isLess(given, 0), given + size, given) ? given : position;
}

} // namespace

Scalar throughMaps(const Graph &graph, Scalar scalar, bool forCpu) {
  Rewriter oneLayer([&](Scalar part) {
    bool isMap = part.op() == ScalarOp::Load && graph[part->tensor].is<prim::Map>() &&
                 (forCpu || !graph[part->tensor].onCpu);
    return isMap ? inlinedLoad(graph, part) : part;
  });
  for (int depth = 0; depth < kDeepestChain; ++depth) {
    Scalar deeper = oneLayer(scalar);
    if (deeper == scalar || partCount(std::span(&deeper, 1)) > kMostParts)
      break;
    scalar = deeper;
  }
  return scalar;
}

std::optional<Scalar> offsetOfRamp(Scalar scalar, Expr variable) {
  if (!isInteger(scalar.type()) || variable.kind() != ExprKind::Variable)
    return std::nullopt;
  if (scalar.op() == ScalarOp::Symbolic) {
    Expr offset = scalar->index[0] - variable;
    return offset.uses(variable->number) ? std::nullopt
                                         : std::optional(Scalar::of(offset, scalar.type()));
  }
  for (size_t side = 0; side < 2 && scalar.op() == ScalarOp::Add; ++side)
    if (Scalar other = scalar.operand(1 - side); !other.uses(variable->number))
      if (std::optional<Scalar> offset = offsetOfRamp(scalar.operand(side), variable))
        return *offset + other;
  return std::nullopt;
}

bool isDistinctAlong(const Graph &graph, Expr position, Expr variable) {
  if (position.kind() != ExprKind::Indirect)
    return position.uses(variable->number) &&
           std::ranges::all_of(splitByVariables(position), [&](const IndexTerm &term) {
             return term.varying == 1 ||
                    (term.varying == variable && term.factor.range().lower > 0);
           });
  // A ramp longer than the axis could meet itself where negative positions wrap.
  Expr extent = position->operands[0];
  std::optional<Scalar> given = checkedPosition(indirectSource(position), extent);
  if (!given || !provably(isAtMost(variable->operands[0], extent)))
    return false;
  std::optional<Scalar> offset = offsetOfRamp(throughMaps(graph, *given), variable);
  return offset && (*offset)->variables == 0;
}

bool separatesUpdates(const Graph &graph, const prim::Scatter &scatter, Expr variable) {
  return scatter.isDistinct || std::ranges::any_of(scatter.destinationIndex(), [&](Expr position) {
           return isDistinctAlong(graph, position, variable);
         });
}

bool combinesAtomically(Combine combine, DType dtype) {
  return (dtype == DType::I64 && combine == Combine::Sum) ||
         (dtype == DType::I32 && combine != Combine::Replace && combine != Combine::Product);
}

} // namespace pumice
