// Expressions in double precision, such as a size times a scale factor.
#include "Polynomial.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace pumice {
using namespace symbolic;

namespace {

constexpr double kInt64Limit = 0x1p63;

bool rounds(ExprKind kind) { return kind >= ExprKind::Floor && kind <= ExprKind::Round; }
bool compares(ExprKind kind) { return kind == ExprKind::RealLess || kind == ExprKind::RealEqual; }

/// Python works these out before a graph is traced, so only the runtime needs their values.
bool isLeftToRuntime(ExprKind kind) {
  return kind == ExprKind::RealMod || kind == ExprKind::RealRound;
}

double evaluate(ExprKind function, double a, double b) {
  // clang-format off
  switch (function) {
  case ExprKind::Floor: return std::floor(a);
  case ExprKind::Ceil: return std::ceil(a);
  case ExprKind::Trunc: return std::trunc(a);
  case ExprKind::Round: return std::nearbyint(a);
  case ExprKind::RealLess: return a < b ? 1 : 0;
  case ExprKind::RealEqual: return a == b ? 1 : 0;
  case ExprKind::RealAdd: return a + b;
  case ExprKind::RealMul: return a * b;
  case ExprKind::RealDiv: return a / b;
  case ExprKind::RealPow: return std::pow(a, b);
  case ExprKind::RealSqrt: return std::sqrt(a);
  case ExprKind::RealExp: return std::exp(a);
  case ExprKind::RealLog: return std::log(a);
  case ExprKind::RealLog2: return std::log2(a);
  case ExprKind::RealSin: return std::sin(a);
  case ExprKind::RealCos: return std::cos(a);
  case ExprKind::RealTan: return std::tan(a);
  case ExprKind::RealSinh: return std::sinh(a);
  case ExprKind::RealCosh: return std::cosh(a);
  case ExprKind::RealTanh: return std::tanh(a);
  case ExprKind::RealAsin: return std::asin(a);
  case ExprKind::RealAcos: return std::acos(a);
  case ExprKind::RealAtan: return std::atan(a);
  case ExprKind::RealAsinh: return std::asinh(a);
  default: return a;
  }
  // clang-format on
}

/// Whether the function's extremes lie at the corners of its operands' ranges.
bool peaksAtCorners(const ExprNode &node) {
  switch (node.kind) {
  case ExprKind::RealDiv:
    return node.operands[1]->realLower > 0 || node.operands[1]->realUpper < 0;
  case ExprKind::RealPow:
    return node.operands[0]->realLower >= 0;
  case ExprKind::RealSin:
  case ExprKind::RealCos:
  case ExprKind::RealTan:
  case ExprKind::RealCosh:
    return false;
  default:
    return true;
  }
}

int64_t saturated(double value) {
  if (std::abs(value) >= kInt64Limit)
    return value < 0 ? Interval::kNoLower : Interval::kNoUpper;
  return static_cast<int64_t>(value);
}

struct Fraction {
  Expr numerator;
  Expr denominator;
};

/// The exact value of a real that doubles round as the fraction would, for any realistic size.
std::optional<Fraction> asFraction(Expr real) {
  // An integer with no least value is no size, and may have more digits than a double holds.
  if (real.kind() == ExprKind::ToReal && real->operands[0].range().lower != Interval::kNoLower)
    return Fraction{real->operands[0], 1};
  if (std::optional<double> value = real.realConstant()) {
    for (int64_t scale = 1; scale <= 256 && std::abs(*value) < 0x1p20; scale *= 2)
      if (double scaled = *value * static_cast<double>(scale); scaled == std::trunc(scaled))
        return Fraction{static_cast<int64_t>(scaled), scale};
    return std::nullopt;
  }
  if (real.kind() != ExprKind::RealMul && real.kind() != ExprKind::RealDiv)
    return std::nullopt;
  if (real->operands[0].kind() == ExprKind::RealDiv ||
      real->operands[1].kind() == ExprKind::RealDiv)
    return std::nullopt;
  std::optional<Fraction> a = asFraction(real->operands[0]), b = asFraction(real->operands[1]);
  if (!a || !b)
    return std::nullopt;
  if (real.kind() == ExprKind::RealDiv)
    std::swap(b->numerator, b->denominator);
  return Fraction{a->numerator * b->numerator, a->denominator * b->denominator};
}

std::optional<Expr> roundedFraction(ExprKind rounding, Expr real) {
  std::optional<Fraction> exact = asFraction(real);
  if (!exact)
    return std::nullopt;
  if (exact->denominator == 1)
    return exact->numerator;
  if (exact->denominator.range().lower < 1 || rounding == ExprKind::Round ||
      (rounding == ExprKind::Trunc && !provablyNonNegative(exact->numerator)))
    return std::nullopt;
  return rounding == ExprKind::Ceil ? ceilDiv(exact->numerator, exact->denominator)
                                    : floorDiv(exact->numerator, exact->denominator);
}

} // namespace

void symbolic::boundReal(ExprNode &node) {
  node.isReal = !rounds(node.kind) && !compares(node.kind);
  double lower = -INFINITY, upper = INFINITY;
  if (node.kind == ExprKind::RealConstant) {
    lower = upper = std::bit_cast<double>(node.number);
  } else if (node.kind == ExprKind::ToReal) {
    Interval range = node.operands[0].range();
    lower = range.lower == Interval::kNoLower ? lower : static_cast<double>(range.lower);
    upper = range.hasUpper() ? static_cast<double>(range.upper) : upper;
  } else if (node.kind == ExprKind::Select) {
    lower = std::min(node.operands[1]->realLower, node.operands[2]->realLower);
    upper = std::max(node.operands[1]->realUpper, node.operands[2]->realUpper);
  } else if (compares(node.kind)) {
    lower = 0;
    upper = 1;
  } else if (node.kind == ExprKind::RealMod) {
    lower = std::min(node.operands[1]->realLower, 0.0);
    upper = std::max(node.operands[1]->realUpper, 0.0);
  } else if (node.kind == ExprKind::RealRound) {
    if (node.operands[1]->realLower >= 0) {
      lower = std::floor(node.operands[0]->realLower);
      upper = std::ceil(node.operands[0]->realUpper);
    }
  } else if (peaksAtCorners(node)) {
    Expr a = node.operands.front(), b = node.operands.back();
    std::array corners = {evaluate(node.kind, a->realLower, b->realLower),
                          evaluate(node.kind, a->realLower, b->realUpper),
                          evaluate(node.kind, a->realUpper, b->realLower),
                          evaluate(node.kind, a->realUpper, b->realUpper)};
    if (std::ranges::none_of(corners, [](double corner) { return std::isnan(corner); })) {
      lower = std::ranges::min(corners);
      upper = std::ranges::max(corners);
    }
  }
  node.realLower = lower;
  node.realUpper = upper;
  if (!node.isReal)
    node.range = {saturated(lower), saturated(upper)};
}

Expr symbolic::applyReal(ExprKind function, std::vector<Expr> operands) {
  if (function == ExprKind::ToReal)
    return toReal(operands[0]);
  if (rounds(function) && !operands[0].isReal())
    return operands[0];
  std::ranges::transform(operands, operands.begin(), toReal);
  std::optional<double> a = operands.front().realConstant(), b = operands.back().realConstant();
  if (a && b && !isLeftToRuntime(function)) {
    double result = evaluate(function, *a, *b);
    if (!rounds(function) && !compares(function))
      return Expr::real(result);
    if (std::abs(result) < kInt64Limit)
      return static_cast<int64_t>(result);
  }
  if (rounds(function))
    if (std::optional<Expr> exact = roundedFraction(function, operands[0]))
      return *exact;
  return makeNode(function, std::move(operands));
}

Expr toReal(Expr a) {
  if (std::optional<int64_t> value = a.constant())
    return Expr::real(static_cast<double>(*value));
  return a.isReal() ? a : makeNode(ExprKind::ToReal, {a});
}

Expr trueDiv(Expr a, Expr b) { return applyReal(ExprKind::RealDiv, {a, b}); }

} // namespace pumice
