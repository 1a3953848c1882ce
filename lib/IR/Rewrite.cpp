#include "pumice/IR/Rewrite.h"

#include <unordered_set>

namespace pumice {
namespace {

Scalar rebuild(Scalar scalar, std::vector<Scalar> operands, Index index) {
  switch (scalar.op()) {
  case ScalarOp::Symbolic:
    return Scalar::of(index[0], scalar.type());
  case ScalarOp::Load:
    return Scalar::load(scalar->tensor, scalar->stored, std::move(index), scalar->zeroOutside);
  case ScalarOp::Convert:
    return cast(operands[0], scalar.type());
  case ScalarOp::Narrow:
    return cast(operands[0], scalar->stored);
  case ScalarOp::Bitcast:
    return bitcast(operands[0]);
  case ScalarOp::Check:
    return Scalar::check(operands[0], operands[1], scalar->message);
  default:
    return Scalar::apply(scalar.op(), std::move(operands));
  }
}

} // namespace

void forEachPart(std::span<const Scalar> roots, const std::function<void(Scalar)> &visit) {
  std::unordered_set<Scalar> seen;
  auto walk = [&](auto &self, Scalar part) -> void {
    if (!seen.insert(part).second)
      return;
    for (Scalar operand : part->operands)
      self(self, operand);
    for (Expr position : part->index)
      if (position->hasIndirect)
        forEachPart(position, [&](Expr atom) {
          if (atom.kind() == ExprKind::Indirect)
            self(self, indirectSource(atom));
        });
    visit(part);
  };
  for (Scalar root : roots)
    walk(walk, root);
}

std::vector<Scalar> loadsOf(std::span<const Scalar> roots) {
  std::vector<Scalar> loads;
  forEachPart(roots, [&](Scalar part) {
    if (part.op() == ScalarOp::Load)
      loads.push_back(part);
  });
  return loads;
}

Rewriter Rewriter::substituting(Index values) {
  return Rewriter({}, [values = std::move(values)](Expr part) -> std::optional<Expr> {
    if (part.kind() == ExprKind::Variable)
      return values.at(part->number);
    return part->variables == 0 ? std::optional(part) : std::nullopt;
  });
}

Scalar Rewriter::operator()(Scalar scalar) {
  if (auto found = scalars_.find(scalar); found != scalars_.end())
    return found->second;
  std::vector<Scalar> operands;
  operands.reserve(scalar->operands.size());
  for (Scalar operand : scalar->operands)
    operands.push_back((*this)(operand));
  Index index = (*this)(scalar->index);
  Scalar result = operands == scalar->operands && index == scalar->index
                      ? scalar
                      : rebuild(scalar, std::move(operands), std::move(index));
  if (scalarRule_)
    result = scalarRule_(result);
  scalars_.emplace(scalar, result);
  return result;
}

Expr Rewriter::operator()(Expr expr) {
  if (!exprRule_ && !expr->hasIndirect)
    return expr;
  if (auto found = exprs_.find(expr); found != exprs_.end())
    return found->second;
  Expr result = rewrite(expr, [&](Expr part) -> std::optional<Expr> {
    if (std::optional<Expr> answer = exprRule_ ? exprRule_(part) : std::nullopt)
      return answer;
    if (part.kind() == ExprKind::Indirect)
      return indirectIndex((*this)(indirectSource(part)), (*this)(part->operands[0]));
    return std::nullopt;
  });
  exprs_.emplace(expr, result);
  return result;
}

Index Rewriter::operator()(const Index &index) {
  Index result;
  result.reserve(index.size());
  for (Expr position : index)
    result.push_back((*this)(position));
  return result;
}

Scalar renumberPartials(Scalar body, size_t stride, size_t offset) {
  return Rewriter([&](Scalar part) {
    return part.op() == ScalarOp::Partial
               ? Scalar::partial(part->bits * stride + offset, part.type())
               : part;
  })(body);
}

} // namespace pumice
