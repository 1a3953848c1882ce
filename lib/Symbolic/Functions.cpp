// Extremes, conditions and the other integer functions.
#include "Polynomial.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice {
using namespace symbolic;

namespace {

Expr commutative(ExprKind kind, Expr a, Expr b) {
  return comesBefore(b, a) ? makeNode(kind, {b, a}) : makeNode(kind, {a, b});
}

Expr constantTermOf(Expr expr) { return expr.kind() == ExprKind::Sum ? expr->number : 0; }

Expr nonNegative(Expr expr) {
  if (provablyNonNegative(expr))
    return 1;
  if (provablyAtMost(expr, -1))
    return 0;
  // Dividing out the content gives the four lanes of a vector one condition where they can share
  // it.
  return makeNode(ExprKind::NonNegative, {floorDiv(expr, contentOf(expr - constantTermOf(expr)))});
}

Expr isZero(Expr expr) {
  if (expr == 0)
    return 1;
  if (provablyAtMost(1, expr) || provablyAtMost(expr, -1))
    return 0;
  if (expr.range() == Interval{0, 1})
    return 1 - expr;
  int64_t content = contentOf(expr - constantTermOf(expr));
  std::optional<Expr> reduced =
      divideExactly(expr, termsOf(expr).front().coefficient < 0 ? -content : content);
  return reduced ? makeNode(ExprKind::IsZero, {*reduced}) : 0;
}

Expr power(Expr base, Expr exponent) {
  std::optional<int64_t> count = exponent.constant();
  if (!count || *count < 0 || *count > 62)
    return makeNode(ExprKind::Pow, {base, exponent});
  return product(std::vector<Expr>(*count, base));
}

Expr bitwise(ExprKind kind, Expr a, Expr b) {
  std::optional<int64_t> left = a.constant(), right = b.constant();
  if (!left || !right)
    return commutative(kind, a, b);
  if (kind == ExprKind::BitAnd)
    return *left & *right;
  return kind == ExprKind::BitOr ? *left | *right : *left ^ *right;
}

} // namespace

Expr min(Expr a, Expr b) {
  if (a.isReal() || b.isReal())
    return select(isLess(b, a), b, a);
  if (provablyAtMost(a, b))
    return a;
  return provablyAtMost(b, a) ? b : commutative(ExprKind::Min, a, b);
}

Expr max(Expr a, Expr b) {
  if (a.isReal() || b.isReal())
    return select(isLess(a, b), b, a);
  if (provablyAtMost(b, a))
    return a;
  return provablyAtMost(a, b) ? b : commutative(ExprKind::Max, a, b);
}

Expr select(Expr condition, Expr ifTrue, Expr ifFalse) {
  if (ifTrue.isReal() != ifFalse.isReal())
    return select(condition, toReal(ifTrue), toReal(ifFalse));
  if (condition.constant() || ifTrue == ifFalse)
    return condition == 0 ? ifFalse : ifTrue;
  return makeNode(ExprKind::Select, {condition, ifTrue, ifFalse});
}

Expr isEqual(Expr a, Expr b) {
  if (a.isReal() || b.isReal())
    return applyReal(ExprKind::RealEqual, {a, b});
  if (a.range().upper < b.range().lower || b.range().upper < a.range().lower)
    return 0;
  return a == b ? 1 : isZero(a - b);
}

Expr isLess(Expr a, Expr b) {
  if (a.isReal() || b.isReal())
    return applyReal(ExprKind::RealLess, {a, b});
  if (a.range().upper < b.range().lower || b.range().upper <= a.range().lower)
    return a.range().upper < b.range().lower;
  return nonNegative(b - 1 - a);
}

Expr isAtMost(Expr a, Expr b) {
  if (a.isReal() || b.isReal())
    return either(isLess(a, b), isEqual(a, b));
  if (a.range().upper <= b.range().lower || b.range().upper < a.range().lower)
    return a.range().upper <= b.range().lower;
  return nonNegative(b - a);
}

Expr isWithin(Expr index, Expr extent) { return both(isAtMost(0, index), isLess(index, extent)); }
Expr both(Expr a, Expr b) { return min(a, b); }
Expr either(Expr a, Expr b) { return max(a, b); }
Expr negation(Expr condition) { return 1 - condition; }

Expr Expr::apply(ExprKind function, std::vector<Expr> operands) {
  switch (function) {
  case ExprKind::FloorDiv:
    return floorDiv(operands[0], operands[1]);
  case ExprKind::Mod:
    return mod(operands[0], operands[1]);
  case ExprKind::Min:
    return min(operands[0], operands[1]);
  case ExprKind::Max:
    return max(operands[0], operands[1]);
  case ExprKind::NonNegative:
    return isAtMost(0, operands[0]);
  case ExprKind::IsZero:
    return isEqual(operands[0], 0);
  case ExprKind::Select:
    return select(operands[0], operands[1], operands[2]);
  case ExprKind::Pow:
    return power(operands[0], operands[1]);
  case ExprKind::BitAnd:
  case ExprKind::BitOr:
  case ExprKind::BitXor:
    return bitwise(function, operands[0], operands[1]);
  default:
    return applyReal(function, std::move(operands));
  }
}

} // namespace pumice
