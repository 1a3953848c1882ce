// The integer arithmetic of indices. Sums and products wrap, and so give the right low word
// whatever their terms are. Everything else needs its operands whole: in one word if they fit, or
// else in two.
#include "Block.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::codegen {
namespace {

bool isCondition(Expr expr) {
  return !expr.isReal() && expr.range().lower >= 0 && expr.range().upper <= 1;
}

Index factorsOf(Expr monomial) {
  if (monomial.kind() == ExprKind::Product)
    return monomial->operands;
  return monomial == 1 ? Index{} : Index{monomial};
}

/// If both `x >= 0` and `last - x >= 0` are asked, which one unsigned comparison answers.
std::optional<Expr> lastOfRange(Expr both) {
  Expr first = both->operands[0], second = both->operands[1];
  if (first.kind() != ExprKind::NonNegative || second.kind() != ExprKind::NonNegative)
    return std::nullopt;
  Expr last = first->operands[0] + second->operands[0];
  return last.isUniform() && last.range().lower >= 0 && last.range().fitsInt32()
             ? std::optional(last)
             : std::nullopt;
}

std::string_view bitwiseOperator(Expr expr) {
  switch (expr.kind()) {
  case ExprKind::BitAnd:
    return " & ";
  case ExprKind::BitOr:
    return " | ";
  case ExprKind::BitXor:
    return " ^ ";
  default:
    fail(ErrorKind::Internal, "a kernel cannot compute the index ", expr);
  }
}

} // namespace

/// Term by term, so that sums which differ only in their last terms share the rest.
std::string Block::sum(Expr expr) {
  std::string total;
  Expr uniform;
  auto add = [&](const std::string &term) {
    total = total.empty() ? term : let("int", concat(total, " + ", term));
  };
  for (const IndexTerm &term : splitByVariables(expr)) {
    if (term.varying == 1) {
      uniform = term.factor;
      continue;
    }
    std::vector<std::string> factors;
    for (Expr atom : factorsOf(term.varying))
      factors.push_back(index(atom));
    if (term.factor != 1)
      factors.push_back(index(term.factor));
    add(factors.size() == 1 ? factors[0] : let("int", join(factors, " * ")));
  }
  if (uniform != 0)
    add(index(uniform));
  return total;
}

std::string Block::index(Expr expr) {
  if (expr.isUniform())
    return writer_.lowWord(expr);
  return once(&Scope::indices, expr, [&]() -> std::string {
    const std::vector<Expr> &operands = expr->operands;
    switch (expr.kind()) {
    case ExprKind::Variable:
      return variables_.at(expr->number);
    case ExprKind::Indirect: {
      Scalar source = indirectSource(expr);
      std::string position = value(source), extent = writer_.size(operands[0]);
      return let("int", source.type() == DType::I64
                            ? concat("clampIndex64(", position, ", ", extent, ")")
                            : concat("max(min(", position, ", ", extent, " - 1), 0)"));
    }
    case ExprKind::Sum:
    case ExprKind::Product:
      return sum(expr);
    case ExprKind::NonNegative:
    case ExprKind::IsZero:
      return let("int", concat("int(", condition(expr), ")"));
    case ExprKind::Select: {
      std::string test = condition(operands[0]), a = index(operands[1]), b = index(operands[2]);
      return let("int", concat(test, " ? ", a, " : ", b));
    }
    default:
      return writer_.fitsWord(operands.front()) && writer_.fitsWord(operands.back())
                 ? functionOfWords(expr)
                 : let("int", concat("int(", wideIndex(expr), ".x)"));
    }
  });
}

std::string Block::functionOfWords(Expr expr) {
  Expr left = expr->operands.front(), right = expr->operands.back();
  std::string a = index(left), b = index(right);
  bool natural = provablyNonNegative(left) && provablyNonNegative(right);
  switch (expr.kind()) {
  case ExprKind::FloorDiv:
    return let("int", natural ? concat("int(uint(", a, ") / uint(", b, "))")
                              : concat("floorDivide(", a, ", ", b, ")"));
  case ExprKind::Mod:
    return let("int", natural ? concat("int(uint(", a, ") % uint(", b, "))")
                              : concat(a, " - floorDivide(", a, ", ", b, ") * ", b));
  case ExprKind::Min:
    return let("int", concat("min(", a, ", ", b, ")"));
  case ExprKind::Max:
    return let("int", concat("max(", a, ", ", b, ")"));
  default:
    return let("int", concat(a, bitwiseOperator(expr), b));
  }
}

std::string Block::wideIndex(Expr expr) {
  if (expr.isUniform())
    return value(Scalar::of(expr, DType::I64));
  const std::vector<Expr> &operands = expr->operands;
  bool isPosition = expr.kind() == ExprKind::Variable || expr.kind() == ExprKind::Indirect;
  bool operandsFit =
      std::ranges::all_of(operands, [](Expr operand) { return operand.range().fitsInt32(); });
  bool isPolynomial = expr.kind() == ExprKind::Sum || expr.kind() == ExprKind::Product;
  if (isPosition || expr.kind() == ExprKind::NonNegative || expr.kind() == ExprKind::IsZero ||
      (expr.range().fitsInt32() && (isPolynomial || operandsFit)))
    return let("uvec2", concat("widen(", index(expr), ")"));
  return once(&Scope::wideIndices, expr, [&]() -> std::string {
    if (isPolynomial) {
      std::string total = "uvec2(0)";
      for (const IndexTerm &term : splitByVariables(expr)) {
        std::string part = wideIndex(term.factor);
        for (Expr atom : factorsOf(term.varying))
          part = let("uvec2", concat("multiply64(", part, ", ", wideIndex(atom), ")"));
        total = let("uvec2", concat("add64(", total, ", ", part, ")"));
      }
      return total;
    }
    std::string a = wideIndex(operands[operands.size() > 2 ? 1 : 0]),
                b = wideIndex(operands.back());
    switch (expr.kind()) {
    case ExprKind::Select:
      return let("uvec2", concat(condition(operands[0]), " ? ", a, " : ", b));
    case ExprKind::FloorDiv:
      return let("uvec2", concat("floorDivide64(", a, ", ", b, ")"));
    case ExprKind::Mod:
      return let("uvec2", concat("modulo64(", a, ", ", b, ")"));
    case ExprKind::Min:
      return let("uvec2", concat("less64(", a, ", ", b, ") ? ", a, " : ", b));
    case ExprKind::Max:
      return let("uvec2", concat("less64(", a, ", ", b, ") ? ", b, " : ", a));
    default:
      return let("uvec2", concat(a, bitwiseOperator(expr), b));
    }
  });
}

std::string Block::condition(Expr expr) {
  if (expr.constant())
    return expr == 0 ? "false" : "true";
  return once(&Scope::conditions, expr, [&]() -> std::string {
    const std::vector<Expr> &operands = expr->operands;
    ExprKind kind = expr.isUniform() ? ExprKind::Symbol : expr.kind();
    if (kind == ExprKind::NonNegative || kind == ExprKind::IsZero) {
      bool isZero = kind == ExprKind::IsZero;
      if (writer_.fitsWord(operands[0]))
        return let("bool", concat(index(operands[0]), isZero ? " == 0" : " >= 0"));
      std::string wide = wideIndex(operands[0]);
      return let("bool",
                 isZero ? concat(wide, " == uvec2(0)") : concat("!isNegative64(", wide, ")"));
    }
    if (std::optional<Expr> last = kind == ExprKind::Min ? lastOfRange(expr) : std::nullopt;
        last && writer_.fitsWord(operands[0]->operands[0]))
      return let("bool",
                 concat("uint(", index(operands[0]->operands[0]), ") <= uint(", index(*last), ")"));
    if ((kind == ExprKind::Min || kind == ExprKind::Max) && isCondition(operands[0]) &&
        isCondition(operands[1])) {
      std::string a = condition(operands[0]), b = condition(operands[1]);
      return let("bool", concat(a, kind == ExprKind::Min ? " && " : " || ", b));
    }
    if (kind == ExprKind::Sum && operands.size() == 1 && expr == 1 - operands[0] &&
        isCondition(operands[0]))
      return let("bool", "!" + condition(operands[0]));
    return let("bool", index(expr) + " != 0");
  });
}

} // namespace pumice::codegen
