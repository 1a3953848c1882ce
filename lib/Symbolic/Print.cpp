#include "Polynomial.h"

#include "pumice/Support/Error.h"

#include <algorithm>
#include <cctype>

namespace pumice {
namespace {

using Special = std::function<std::optional<std::string>(Expr)>;

/// Text repeats what an expression shares, so it can double with each level.
constexpr size_t kLongestText = size_t{1} << 18;

std::string partText(Expr part, const Special &special) {
  std::string text = toString(part, special);
  if (text.size() > kLongestText)
    fail(ErrorKind::Unsupported, "a size calculation is too long to write out");
  return text;
}

std::string functionName(ExprKind kind) {
  std::string name;
#define PUMICE_NAME(function)                                                                      \
  if (kind == ExprKind::function)                                                                  \
    name = #function;
  PUMICE_EXPR_FUNCTIONS(PUMICE_NAME)
#undef PUMICE_NAME
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

std::string sumText(Expr expr, const Special &special) {
  std::string text;
  for (const symbolic::Term &term : symbolic::termsOf(expr)) {
    std::string digits = toString(term.coefficient);
    if (term.coefficient < 0)
      digits.erase(0, 1);
    if (text.empty())
      text = term.coefficient < 0 ? "-" : "";
    else
      text += term.coefficient < 0 ? " - " : " + ";
    if (term.monomial == 1)
      text += digits;
    else
      text += (digits == "1" ? "" : digits + "*") + partText(term.monomial, special);
  }
  return text;
}

} // namespace

std::string toString(Expr expr, const Special &special) {
  if (special)
    if (std::optional<std::string> text = special(expr))
      return *text;
  std::vector<std::string> operands;
  if (expr.kind() != ExprKind::Sum)
    for (Expr operand : expr->operands)
      operands.push_back(partText(operand, special));
  auto grouped = [&](size_t position) {
    ExprKind kind = expr->operands[position].kind();
    return kind == ExprKind::Sum || kind == ExprKind::Product ? concat("(", operands[position], ")")
                                                              : operands[position];
  };
  switch (expr.kind()) {
  case ExprKind::Constant:
    return toString(expr->number);
  case ExprKind::RealConstant: {
    std::string text = toString(expr.realConstant().value_or(0));
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  case ExprKind::Symbol:
    return expr->name;
  case ExprKind::Variable:
    return concat("i", expr->number);
  case ExprKind::Indirect:
    return concat("indirect(", operands[0], ")");
  case ExprKind::Sum:
    return sumText(expr, special);
  case ExprKind::Product:
    return join(operands, "*");
  case ExprKind::FloorDiv:
    return concat("(", grouped(0), " // ", grouped(1), ")");
  case ExprKind::Mod:
    return concat("(", grouped(0), " % ", grouped(1), ")");
  case ExprKind::NonNegative:
    return concat("(", operands[0], " >= 0)");
  case ExprKind::IsZero:
    return concat("(", operands[0], " == 0)");
  default:
    return concat(functionName(expr.kind()), "(", join(operands), ")");
  }
}

} // namespace pumice
