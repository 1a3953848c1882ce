// Quotients and remainders, simplified far enough that chains of reshapes cancel.
#include "Polynomial.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <numeric>

namespace pumice {
using namespace symbolic;

namespace {

bool isBelow(Expr value, Expr limit) {
  return provablyNonNegative(value) && provablyAtMost(value + 1, limit);
}

/// Like `splitMultiples`, but also leaves a constant term in [0, divisor), and the whole remainder
/// there if one more step provably gets it there.
Division divideAsFarAsPossible(Expr expr, Expr divisor) {
  Division result = splitMultiples(expr, divisor);
  if (std::optional<int64_t> by = divisor.constant()) {
    ExprKind kind = result.remainder.kind();
    int64_t term =
        kind == ExprKind::Sum || kind == ExprKind::Constant ? result.remainder->number : 0;
    int64_t whole = term / *by - (term % *by < 0 ? 1 : 0);
    result = {result.quotient + whole, result.remainder - Expr(whole) * divisor};
  } else if (result.remainder == -1 || isBelow(result.remainder + divisor, divisor)) {
    result = {result.quotient - 1, result.remainder + divisor};
  }
  return result;
}

/// `factor * coarse + fine` with 0 <= fine < factor, where the divisor is `factor * rest`.
struct CommonFactor {
  Expr factor, rest, coarse, fine;
};

std::optional<CommonFactor> findCommonFactor(Expr expr, Expr divisor) {
  std::vector<Expr> candidates;
  for (const IndexTerm &term : splitByVariables(expr))
    if (term.varying != 1 && !term.factor.constant())
      candidates.push_back(term.factor);
  for (const Term &term : termsOf(expr))
    if (term.monomial != 1 && term.coefficient != Interval::kNoLower)
      candidates.emplace_back(std::gcd(term.coefficient, contentOf(divisor)));
  for (Expr factor : candidates) {
    if (factor == 1 || factor == divisor || !provablyNonNegative(factor))
      continue;
    if (std::optional<Expr> rest = divideExactly(divisor, factor)) {
      Division parts = divideAsFarAsPossible(expr, factor);
      if (provablyNonNegative(*rest) && isBelow(parts.remainder, factor))
        return CommonFactor{factor, *rest, parts.quotient, parts.remainder};
    }
  }
  return std::nullopt;
}

Expr quotientOfRemainder(Expr expr, Expr divisor) {
  if (isBelow(expr, divisor))
    return 0;
  if (std::optional<CommonFactor> common = findCommonFactor(expr, divisor))
    return floorDiv(common->coarse, common->rest);
  Expr offset = expr.kind() == ExprKind::Sum ? expr->number : 0;
  if (Expr inner = expr - offset;
      inner.kind() == ExprKind::FloorDiv && provablyNonNegative(inner->operands[1]))
    return floorDiv(inner->operands[0] + offset * inner->operands[1], inner->operands[1] * divisor);
  if (expr.kind() == ExprKind::Mod && provablyNonNegative(expr->operands[1]))
    if (std::optional<Expr> rest = divideExactly(expr->operands[1], divisor))
      return mod(floorDiv(expr->operands[0], divisor), *rest);
  return makeNode(ExprKind::FloorDiv, {expr, divisor});
}

std::vector<Expr> divisionsIn(Expr expr) {
  std::vector<Expr> found;
  for (const Term &term : termsOf(expr))
    for (Expr atom : atomsOf(term.monomial))
      if ((atom.kind() == ExprKind::Mod || atom.kind() == ExprKind::FloorDiv) &&
          !atom.isUniform() && std::ranges::find(found, atom) == found.end())
        found.push_back(atom);
  return found;
}

/// Whether adding `weight * zero` left a division with the sign opposite to the weight's. Such a
/// sum has large terms that cancel: `480 * (a % 480) + a // 480` is `480 * a - 230399 * (a //
/// 480)`.
bool overshoots(Expr candidate, Expr weight, Expr zero, Expr whole) {
  std::vector<Expr> uncovered = divisionsIn(whole);
  return std::ranges::any_of(divisionsIn(zero), [&](Expr division) {
    return std::ranges::count(uncovered, division) == 0 &&
           !provablyNonNegative(splitMultiples(candidate, division).quotient * weight);
  });
}

} // namespace

// A divisor that may be zero is treated as positive: dividing by zero has no value to preserve.
Expr floorDiv(Expr a, Expr b) {
  if (b.constant() && b.range().upper < 0)
    return floorDiv(-a, -b);
  if (b == 0 || !b.isUniform() || !provablyNonNegative(b))
    return makeNode(ExprKind::FloorDiv, {a, b});
  Division parts = divideAsFarAsPossible(a, b);
  if (parts.remainder == 0 || parts.remainder == b - 1)
    return parts.quotient;
  return parts.quotient + quotientOfRemainder(parts.remainder, b);
}

Expr mod(Expr a, Expr b) {
  if (b.constant() && b.range().upper < 0)
    return -mod(-a, -b);
  if (b == 0 || !b.isUniform() || !provablyNonNegative(b))
    return makeNode(ExprKind::Mod, {a, b});
  Expr rest = divideAsFarAsPossible(a, b).remainder;
  if (rest == 0 || isBelow(rest, b))
    return rest;
  if (std::optional<CommonFactor> common = findCommonFactor(rest, b))
    return common->factor * mod(common->coarse, common->rest) + common->fine;
  if (rest.kind() == ExprKind::Mod && divideExactly(rest->operands[1], b))
    return mod(rest->operands[0], b);
  return makeNode(ExprKind::Mod, {rest, b});
}

Expr ceilDiv(Expr a, Expr b) {
  return provablyNonNegative(b) ? floorDiv(a + b - 1, b) : -floorDiv(-a, b);
}

Expr roundUp(Expr a, int64_t multiple) { return ceilDiv(a, multiple) * multiple; }

Expr recombine(Expr expr) {
  if (expr.kind() != ExprKind::Sum)
    return expr;
  std::vector<Expr> divisions = divisionsIn(expr);
  if (divisions.size() < 2)
    return expr;
  for (Expr low : divisions) {
    if (low.kind() != ExprKind::Mod)
      continue;
    Expr whole = low->operands[0], divisor = low->operands[1];
    Expr quotient = floorDiv(whole, divisor);
    // Each is zero; adding it trades two divisions for at most one if the sum has the right terms.
    std::vector<Expr> zeros = {whole - divisor * quotient - low};
    for (Expr high : divisions)
      if (high.kind() == ExprKind::Mod && high != low && provablyNonNegative(divisor) &&
          provablyNonNegative(high->operands[1]) && high == mod(quotient, high->operands[1]))
        zeros.push_back(mod(whole, divisor * high->operands[1]) - divisor * high - low);
    Expr weight = splitMultiples(expr, low).quotient;
    for (Expr zero : zeros) {
      Expr candidate = expr + weight * zero;
      size_t uncovered = divisionsIn(whole).size();
      bool nested = uncovered > 0 && splitMultiples(candidate, low).quotient == 0 &&
                    divisionsIn(candidate).size() + 2 <= divisions.size() + uncovered &&
                    zero == zeros.front();
      if ((nested || divisionsIn(candidate).size() < divisions.size()) &&
          !overshoots(candidate, weight, zero, whole))
        return recombine(candidate);
    }
  }
  return expr;
}

Expr linearize(std::span<const Expr> index, std::span<const Expr> shape) {
  Expr position;
  for (size_t axis = 0; axis < index.size(); ++axis)
    position = position * shape[axis] + index[axis];
  return recombine(position);
}

std::vector<Expr> delinearize(Expr position, std::span<const Expr> shape) {
  std::vector<Expr> index(shape.size());
  if (std::ranges::find(shape, Expr(0)) != shape.end())
    return index;
  // The outermost axis that is not 1 takes the whole quotient, with no remainder to compute.
  size_t outermost =
      std::ranges::find_if(shape, [](Expr size) { return size != 1; }) - shape.begin();
  Expr stride = 1;
  for (size_t axis = shape.size(); axis-- > outermost;) {
    Expr quotient = floorDiv(position, stride);
    index[axis] = axis == outermost ? quotient : mod(quotient, shape[axis]);
    stride *= shape[axis];
  }
  return index;
}

} // namespace pumice
