#include "Polynomial.h"

#include "pumice/Symbolic/Analysis.h"

#include <unordered_map>
#include <unordered_set>

namespace pumice {
namespace {

Expr rebuild(Expr expr, std::vector<Expr> operands) {
  switch (expr.kind()) {
  case ExprKind::Variable:
    return Expr::variable(expr->number, operands[0]);
  case ExprKind::Indirect:
    return Expr::indirect(expr->source, operands[0]);
  case ExprKind::Product:
    return product(operands);
  case ExprKind::Sum: {
    Expr sum = expr->number;
    for (size_t term = 0; term < operands.size(); ++term)
      sum += operands[term] * expr->coefficients[term];
    return recombine(sum);
  }
  default:
    return Expr::apply(expr.kind(), std::move(operands));
  }
}

} // namespace

Expr rewrite(Expr expr, const std::function<std::optional<Expr>(Expr)> &replace) {
  std::unordered_map<Expr, Expr> done;
  auto visit = [&](auto &self, Expr part) -> Expr {
    if (std::optional<Expr> replacement = replace(part))
      return *replacement;
    if (part->operands.empty())
      return part;
    if (auto found = done.find(part); found != done.end())
      return found->second;
    std::vector<Expr> operands;
    operands.reserve(part->operands.size());
    for (Expr operand : part->operands)
      operands.push_back(self(self, operand));
    Expr result = operands == part->operands ? part : rebuild(part, std::move(operands));
    done.emplace(part, result);
    return result;
  };
  return visit(visit, expr);
}

void forEachPart(Expr expr, const std::function<void(Expr)> &visit) {
  if (expr->operands.empty()) {
    visit(expr);
    return;
  }
  std::unordered_set<Expr> seen;
  auto walk = [&](auto &self, Expr part) -> void {
    if (!seen.insert(part).second)
      return;
    for (Expr operand : part->operands)
      self(self, operand);
    visit(part);
  };
  walk(walk, expr);
}

std::vector<Expr> symbolsOf(Expr expr) {
  std::vector<Expr> symbols;
  forEachPart(expr, [&](Expr part) {
    if (part.kind() == ExprKind::Symbol)
      symbols.push_back(part);
  });
  return symbols;
}

} // namespace pumice
