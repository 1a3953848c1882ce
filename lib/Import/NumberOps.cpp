#include "pumice/Import/NumberOps.h"

#include "pumice/Support/Error.h"

#include <algorithm>
#include <map>

namespace pumice {
namespace {

using Numbers = std::span<const ModelNumber>;

struct NumberOp {
  size_t arity;
  ModelNumber (*apply)(Numbers);
  /// Null if it is defined for all operands.
  Guard (*domain)(Numbers) = nullptr;
  bool takesWideIntegers = false;
};

ModelNumber arithmetic(Expr value) {
  return {value, value.isReal() ? PortKind::Real : PortKind::Integer};
}

ModelNumber truth(Expr condition) { return {condition, PortKind::Boolean}; }

Expr isTruthy(const ModelNumber &number) {
  return number.kind == PortKind::Boolean ? number.value : negation(isEqual(number.value, 0));
}

bool anyIsReal(Numbers x) {
  return std::ranges::any_of(x, [](const ModelNumber &number) { return number.value.isReal(); });
}

void requireIntegers(Numbers x) {
  if (anyIsReal(x))
    fail(ErrorKind::BadInput, "a bitwise operator cannot take a float");
}

Expr rounded(ExprKind rounding, Expr value) {
  return value.isReal() ? Expr::apply(rounding, {value}) : value;
}

/// The floor of a quotient of floats, if it is one of integers, as `n // 2.0` is.
std::optional<Expr> wholeQuotient(Numbers x) {
  Expr whole = rounded(ExprKind::Floor, trueDiv(x[0].value, x[1].value));
  bool isExact = !whole.constant() && whole.kind() != ExprKind::Floor;
  return isExact ? std::optional(toReal(whole)) : std::nullopt;
}

ModelNumber flooredRemainder(Numbers x) {
  if (!anyIsReal(x))
    return arithmetic(mod(x[0].value, x[1].value));
  return arithmetic(Expr::apply(ExprKind::RealMod, {x[0].value, x[1].value}));
}

ModelNumber flooredQuotient(Numbers x) {
  if (!anyIsReal(x))
    return arithmetic(floorDiv(x[0].value, x[1].value));
  if (std::optional<Expr> whole = wholeQuotient(x))
    return arithmetic(*whole);
  // With the exact remainder taken away, the quotient is whole but for rounding.
  Expr quotient = trueDiv(x[0].value - flooredRemainder(x).value, x[1].value);
  return arithmetic(Expr::apply(ExprKind::RealRound, {quotient, 0}));
}

ModelNumber roundedToDigits(Numbers x) {
  if (!x[0].value.isReal() && provably(isAtMost(0, x[1].value)))
    return arithmetic(x[0].value);
  Expr result = Expr::apply(ExprKind::RealRound, {x[0].value, x[1].value});
  return arithmetic(x[0].value.isReal() ? result : rounded(ExprKind::Round, result));
}

Guard hasDivisor(Numbers x) { return {isTruthy(x[1]), "it must not divide by zero"}; }
Guard hasCount(Numbers x) { return {isAtMost(0, x[1].value), "a shift must not be negative"}; }
Guard hasRoot(Numbers x) {
  return {negation(isLess(x[0].value, 0)), "a square root's operand must not be negative"};
}
Guard hasLogarithm(Numbers x) {
  return {negation(isAtMost(x[0].value, 0)), "a logarithm's operand must be positive"};
}
Guard hasRealPower(Numbers x) {
  Expr base = x[0].value, exponent = x[1].value;
  Expr isWhole = isEqual(rounded(ExprKind::Floor, exponent), exponent);
  Expr dividesByZero = both(isEqual(base, 0), isLess(exponent, 0));
  Expr isDefined = select(isLess(base, 0), isWhole, negation(dividesByZero));
  return {exponent.isReal() ? isDefined : negation(dividesByZero),
          "a power must be real, and must not divide by zero"};
}

ModelNumber power(Numbers x) {
  if (anyIsReal(x) || x[1].value.range().upper < 0)
    return arithmetic(Expr::apply(ExprKind::RealPow, {toReal(x[0].value), toReal(x[1].value)}));
  return arithmetic(Expr::apply(ExprKind::Pow, {x[0].value, x[1].value}));
}

Expr twoToThe(Numbers x) {
  requireIntegers(x);
  return Expr::apply(ExprKind::Pow, {2, x[1].value});
}

Expr differs(Expr a, Expr b) { return negation(isEqual(a, b)); }

template <ExprKind Bitwise, Expr (*Logical)(Expr, Expr)> ModelNumber bitwise(Numbers x) {
  requireIntegers(x);
  if (x[0].kind == PortKind::Boolean && x[1].kind == PortKind::Boolean)
    return truth(Logical(x[0].value, x[1].value));
  return arithmetic(Expr::apply(Bitwise, {x[0].value, x[1].value}));
}

template <ExprKind Rounding> ModelNumber toInteger(Numbers x) {
  return arithmetic(rounded(Rounding, x[0].value));
}

template <ExprKind Function> ModelNumber ofReal(Numbers x) {
  return arithmetic(Expr::apply(Function, {toReal(x[0].value)}));
}

ModelNumber choose(Numbers x) {
  Expr chosen = select(isTruthy(x[0]), x[1].value, x[2].value);
  return x[1].kind == x[2].kind ? ModelNumber{chosen, x[1].kind} : arithmetic(chosen);
}

/// By the name that is left without the module and the `sym_` prefix.
const std::map<std::string_view, NumberOp> &numberOps() {
  using enum ExprKind;
  static const std::map<std::string_view, NumberOp> ops = {
      {"add", {2, [](Numbers x) { return arithmetic(x[0].value + x[1].value); }}},
      {"sub", {2, [](Numbers x) { return arithmetic(x[0].value - x[1].value); }}},
      {"mul", {2, [](Numbers x) { return arithmetic(x[0].value * x[1].value); }}},
      {"truediv",
       {2, [](Numbers x) { return arithmetic(trueDiv(x[0].value, x[1].value)); }, hasDivisor,
        true}},
      {"floordiv", {2, flooredQuotient, hasDivisor}},
      {"mod", {2, flooredRemainder, hasDivisor}},
      {"pow", {2, power, hasRealPower}},
      {"neg", {1, [](Numbers x) { return arithmetic(-x[0].value); }}},
      {"pos", {1, [](Numbers x) { return arithmetic(x[0].value); }}},
      {"abs", {1, [](Numbers x) { return arithmetic(max(x[0].value, -x[0].value)); }}},
      {"min", {2, [](Numbers x) { return arithmetic(min(x[0].value, x[1].value)); }}},
      {"max", {2, [](Numbers x) { return arithmetic(max(x[0].value, x[1].value)); }}},
      {"lshift", {2, [](Numbers x) { return arithmetic(x[0].value * twoToThe(x)); }, hasCount}},
      {"rshift",
       {2, [](Numbers x) { return arithmetic(floorDiv(x[0].value, twoToThe(x))); }, hasCount}},
      {"and_", {2, bitwise<BitAnd, both>}},
      {"or_", {2, bitwise<BitOr, either>}},
      {"xor", {2, bitwise<BitXor, differs>}},
      {"eq", {2, [](Numbers x) { return truth(isEqual(x[0].value, x[1].value)); }, nullptr, true}},
      {"ne", {2, [](Numbers x) { return truth(differs(x[0].value, x[1].value)); }, nullptr, true}},
      {"lt", {2, [](Numbers x) { return truth(isLess(x[0].value, x[1].value)); }, nullptr, true}},
      {"le", {2, [](Numbers x) { return truth(isAtMost(x[0].value, x[1].value)); }, nullptr, true}},
      {"gt", {2, [](Numbers x) { return truth(isLess(x[1].value, x[0].value)); }, nullptr, true}},
      {"ge", {2, [](Numbers x) { return truth(isAtMost(x[1].value, x[0].value)); }, nullptr, true}},
      {"truth", {1, [](Numbers x) { return truth(isTruthy(x[0])); }}},
      {"not", {1, [](Numbers x) { return truth(negation(isTruthy(x[0]))); }}},
      {"ite", {3, choose}},
      {"float", {1, [](Numbers x) { return arithmetic(toReal(x[0].value)); }}},
      {"int", {1, toInteger<Trunc>}},
      {"trunc", {1, toInteger<Trunc>}},
      {"floor", {1, toInteger<Floor>}},
      {"ceil", {1, toInteger<Ceil>}},
      {"round", {1, toInteger<Round>}},
      {"sqrt", {1, ofReal<RealSqrt>, hasRoot}},
      {"exp", {1, ofReal<RealExp>}},
      {"log", {1, ofReal<RealLog>, hasLogarithm}},
      {"log2", {1, ofReal<RealLog2>, hasLogarithm}},
      {"sin", {1, ofReal<RealSin>}},
      {"cos", {1, ofReal<RealCos>}},
      {"tan", {1, ofReal<RealTan>}},
      {"sinh", {1, ofReal<RealSinh>}},
      {"cosh", {1, ofReal<RealCosh>}},
      {"tanh", {1, ofReal<RealTanh>}},
      {"asin", {1, ofReal<RealAsin>}},
      {"acos", {1, ofReal<RealAcos>}},
      {"atan", {1, ofReal<RealAtan>}},
      {"asinh", {1, ofReal<RealAsinh>}},
  };
  return ops;
}

const NumberOp *findNumberOp(std::string_view op) {
  for (std::string_view prefix : {"_operator.", "math.", "builtins.", "torch.sym_", "torch._sym_"})
    if (op.starts_with(prefix))
      if (auto found = numberOps().find(op.substr(prefix.size())); found != numberOps().end())
        return &found->second;
  return nullptr;
}

} // namespace

bool isNumberOp(std::string_view op) { return findNumberOp(op) != nullptr; }

ModelNumber applyNumberOp(std::string_view op, std::span<const ModelNumber> operands) {
  const NumberOp *found = findNumberOp(op);
  if (found == &numberOps().at("round") && operands.size() == 2)
    return roundedToDigits(operands);
  if (!found || operands.size() != found->arity)
    fail(ErrorKind::Unsupported, "there is no ", op, " of ", operands.size(), " numbers");
  return found->apply(operands);
}

Guard domainOf(std::string_view op, std::span<const ModelNumber> operands) {
  const NumberOp *found = findNumberOp(op);
  return found && found->domain && operands.size() == found->arity ? found->domain(operands)
                                                                   : Guard{1};
}

bool takesWideIntegers(std::string_view op) {
  const NumberOp *found = findNumberOp(op);
  return found && found->takesWideIntegers;
}

} // namespace pumice
