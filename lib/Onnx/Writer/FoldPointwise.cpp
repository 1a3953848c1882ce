// Arithmetic on known elements. It gives what the operator would give on tensors, or nothing.
#include "Writer/Elements.h"
#include "Writer/Fold.h"

#include "pumice/Symbolic/Analysis.h"

#include <cmath>

namespace pumice::onnx {
namespace {

/// Whether `expr`, written out, has at most `budget` parts. Takes its own from the budget.
bool isWrittenWithin(Expr expr, int &budget) {
  return --budget >= 0 && std::ranges::all_of(expr->operands, [&](Expr operand) {
    return isWrittenWithin(operand, budget);
  });
}

/// Rounding to a float repeats its operand, and so does each size that is made from the result. So
/// a long chain of floats is left to the device, and its result is read as one symbol.
bool isTooIntricate(Expr element, const std::vector<Expr> &operands) {
  int budget = 80;
  return std::ranges::any_of(operands, &Expr::isReal) && !isWrittenWithin(element, budget);
}

/// Exporters write an open bound as the largest integer, and a tensor's arithmetic on it wraps.
bool mayOverflow(Expr element) {
  constexpr int64_t kSafe = int64_t{1} << 31;
  return !Interval{-kSafe, kSafe}.contains(element.constant().value_or(0));
}

bool isConstant(Expr element) { return element.constant() || element.realConstant(); }

Expr magnitude(Expr x) { return select(isLess(x, 0), -x, x); }

Expr truncatedQuotient(Expr a, Expr b) {
  Expr quotient = floorDiv(magnitude(a), magnitude(b));
  return select(isEqual(isLess(a, 0), isLess(b, 0)), quotient, -quotient);
}

/// Where the real is a simple fraction, rounding it to a float first changes nothing.
Expr roundedToInteger(ExprKind rounding, Expr element, DType dtype) {
  Expr direct = Expr::apply(rounding, {element});
  if (direct.kind() != rounding)
    return direct;
  // A size times the float nearest to 1 / k, where k divides it.
  if (element.kind() == ExprKind::RealMul && element->operands[0].kind() == ExprKind::ToReal &&
      rounding != ExprKind::Ceil) {
    Expr size = element->operands[0]->operands[0];
    double factor = element->operands[1].realConstant().value_or(1);
    double divisor = std::round(1 / factor), excess = divisor * factor - 1;
    if (divisor > 1 && divisor < 0x1p20 && excess >= -0x1p-25 && excess <= 0x1p-24 &&
        provablyNonNegative(size) && provablyDivisible(size, static_cast<int64_t>(divisor)))
      return floorDiv(size, static_cast<int64_t>(divisor));
  }
  // The rounded real has no known range, and the bounds of sizes depend on one.
  Expr exact = Expr::apply(rounding, {roundedTo(dtype, element)});
  Interval range = direct.range();
  if (range.lower >= 0)
    exact = max(exact, std::max<int64_t>(range.lower - 1, 0));
  return range.upper < (1 << 23) ? min(exact, range.upper + 1) : exact;
}

std::optional<Expr> converted(Expr x, DType from, DType to) {
  if (to == DType::Bool)
    return negation(isEqual(x, 0));
  if (isFloating(to))
    return isConstant(x) || to == computeType(to) ? std::optional(roundedTo(from, x))
                                                  : std::nullopt;
  if (x.isReal() && isConstant(x) && !(std::abs(*x.realConstant()) < 0x1p62))
    return std::nullopt;
  return x.isReal() ? roundedToInteger(ExprKind::Trunc, x, from) : x;
}

std::optional<Expr> compared(std::string_view op, const std::vector<Expr> &x) {
  if (op == "where.self")
    return select(x[0], x[1], x[2]);
  if (op == "logical_not")
    return isEqual(x[0], 0);
  if (op == "eq.Tensor")
    return isEqual(x[0], x[1]);
  if (op == "lt.Tensor")
    return isLess(x[0], x[1]);
  if (op == "le.Tensor")
    return isAtMost(x[0], x[1]);
  if (op != "minimum" && op != "maximum")
    return std::nullopt;
  if (std::ranges::any_of(x, [](Expr e) { return std::isnan(e.realConstant().value_or(0)); }))
    return std::nullopt;
  return op == "minimum" ? min(x[0], x[1]) : max(x[0], x[1]);
}

std::optional<Expr> computed(std::string_view op, std::vector<Expr> x, DType dtype) {
  if (dtype == DType::Bool) {
    if (op == "logical_and" || op == "logical_or")
      return op == "logical_and" ? both(x[0], x[1]) : either(x[0], x[1]);
    return op == "logical_xor" ? std::optional(negation(isEqual(x[0], x[1]))) : std::nullopt;
  }
  if (isFloating(dtype) && std::ranges::all_of(x, isConstant))
    std::ranges::transform(x, x.begin(), toReal);
  else if (std::ranges::any_of(x, mayOverflow) || dtype == DType::F16 || dtype == DType::BF16)
    return std::nullopt;
  if (op == "add.Tensor")
    return x[0] + x[1];
  if (op == "sub.Tensor")
    return x[0] - x[1];
  if (op == "mul.Tensor")
    return isConstant(x[0]) ? x[1] * x[0] : x[0] * x[1];
  if (op == "neg")
    return -x[0];
  if (op == "abs" && !x[0].isReal())
    return magnitude(x[0]);
  if (isFloating(dtype)) {
    if (op == "div.Tensor" || op == "reciprocal")
      return trueDiv(op == "reciprocal" ? 1 : x[0], x.back());
    return op == "sqrt" ? std::optional(Expr::apply(ExprKind::RealSqrt, {x[0]})) : std::nullopt;
  }
  if (x.size() != 2 || isEqual(x[1], 0) != 0)
    return std::nullopt;
  if (op == "div.Tensor_mode")
    return truncatedQuotient(x[0], x[1]);
  if (op == "fmod.Tensor")
    return x[0] - truncatedQuotient(x[0], x[1]) * x[1];
  return op == "remainder.Tensor" ? std::optional(mod(x[0], x[1])) : std::nullopt;
}

/// Sizes are taken to fit 32 bits, as exporters take them to.
bool fits(Expr element, DType dtype) {
  if (isFloating(dtype) ||
      (byteSize(dtype) >= 4 && !element.constant() && rangeOf(dtype).lower < 0))
    return true;
  return rangeOf(dtype).contains(element.range().lower) &&
         rangeOf(dtype).contains(element.range().upper);
}

} // namespace

std::optional<Expr> foldPointwise(std::string_view op, const std::vector<Expr> &operands,
                                  DType operandType, DType result) {
  static const std::map<std::string_view, ExprKind> kRoundings = {
      {"floor", ExprKind::Floor}, {"ceil", ExprKind::Ceil}, {"round", ExprKind::Round}};
  std::optional<Expr> element;
  if (op == "_to_copy") {
    element = converted(operands[0], operandType, result);
  } else if (kRoundings.contains(op)) {
    if (std::abs(operands[0].realConstant().value_or(0)) < 0x1p62)
      element = operands[0].isReal() ? roundedToInteger(kRoundings.at(op), operands[0], result)
                                     : operands[0];
  } else {
    std::vector<Expr> held;
    for (Expr operand : operands)
      held.push_back(roundedTo(operandType, asElement(operand, operandType)));
    element = compared(op, held);
    if (!element && operandType == result)
      element = computed(op, held, result);
  }
  return element && fits(*element, result) && !isTooIntricate(*element, operands) ? element
                                                                                  : std::nullopt;
}

} // namespace pumice::onnx
