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

ModelNumber flooredQuotient(Numbers x) {
  if (!anyIsReal(x))
    return arithmetic(floorDiv(x[0].value, x[1].value));
  return arithmetic(toReal(rounded(ExprKind::Floor, trueDiv(x[0].value, x[1].value))));
}

ModelNumber flooredRemainder(Numbers x) {
  return arithmetic(anyIsReal(x) ? x[0].value - flooredQuotient(x).value * x[1].value
                                 : mod(x[0].value, x[1].value));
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
      {"truediv", {2, [](Numbers x) { return arithmetic(trueDiv(x[0].value, x[1].value)); }}},
      {"floordiv", {2, flooredQuotient}},
      {"mod", {2, flooredRemainder}},
      {"pow", {2, power}},
      {"neg", {1, [](Numbers x) { return arithmetic(-x[0].value); }}},
      {"pos", {1, [](Numbers x) { return arithmetic(x[0].value); }}},
      {"abs", {1, [](Numbers x) { return arithmetic(max(x[0].value, -x[0].value)); }}},
      {"min", {2, [](Numbers x) { return arithmetic(min(x[0].value, x[1].value)); }}},
      {"max", {2, [](Numbers x) { return arithmetic(max(x[0].value, x[1].value)); }}},
      {"lshift", {2, [](Numbers x) { return arithmetic(x[0].value * twoToThe(x)); }}},
      {"rshift", {2, [](Numbers x) { return arithmetic(floorDiv(x[0].value, twoToThe(x))); }}},
      {"and_", {2, bitwise<BitAnd, both>}},
      {"or_", {2, bitwise<BitOr, either>}},
      {"xor", {2, bitwise<BitXor, differs>}},
      {"eq", {2, [](Numbers x) { return truth(isEqual(x[0].value, x[1].value)); }}},
      {"ne", {2, [](Numbers x) { return truth(differs(x[0].value, x[1].value)); }}},
      {"lt", {2, [](Numbers x) { return truth(isLess(x[0].value, x[1].value)); }}},
      {"le", {2, [](Numbers x) { return truth(isAtMost(x[0].value, x[1].value)); }}},
      {"gt", {2, [](Numbers x) { return truth(isLess(x[1].value, x[0].value)); }}},
      {"ge", {2, [](Numbers x) { return truth(isAtMost(x[1].value, x[0].value)); }}},
      {"truth", {1, [](Numbers x) { return truth(isTruthy(x[0])); }}},
      {"not", {1, [](Numbers x) { return truth(negation(isTruthy(x[0]))); }}},
      {"ite", {3, choose}},
      {"float", {1, [](Numbers x) { return arithmetic(toReal(x[0].value)); }}},
      {"int", {1, toInteger<Trunc>}},
      {"trunc", {1, toInteger<Trunc>}},
      {"floor", {1, toInteger<Floor>}},
      {"ceil", {1, toInteger<Ceil>}},
      {"round", {1, toInteger<Round>}},
      {"sqrt", {1, ofReal<RealSqrt>}},
      {"exp", {1, ofReal<RealExp>}},
      {"log", {1, ofReal<RealLog>}},
      {"log2", {1, ofReal<RealLog2>}},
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
  if (!found || operands.size() != found->arity)
    fail(ErrorKind::Unsupported, "there is no ", op, " of ", operands.size(), " numbers");
  return found->apply(operands);
}

} // namespace pumice
