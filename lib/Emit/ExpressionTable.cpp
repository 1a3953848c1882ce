#include "pumice/Emit/ExpressionTable.h"

#include "pumice/Support/Error.h"

namespace pumice {

uint32_t ExpressionTable::entryOf(Expr expr) {
  auto found = entryOf_.find(expr);
  return found != entryOf_.end() ? found->second : entryOf_[expr] = build(expr);
}

Expr ExpressionTable::addSlot() {
  // No name from a model has a space.
  Expr symbol = Expr::symbol(concat("slot ", slotCount_), {});
  slots_[symbol] = slotCount_++;
  return symbol;
}

uint32_t ExpressionTable::slotOf(Expr symbol) {
  if (auto found = slots_.find(symbol); found != slots_.end())
    return found->second;
  if (symbol->origin == SymbolOrigin::RandomKey) {
    if (!randomKeySlot_)
      randomKeySlot_ = slotCount_++;
    return *randomKeySlot_;
  }
  if (symbol->origin == SymbolOrigin::Input)
    fail(ErrorKind::Unsupported, "the size ", symbol,
         " cannot be worked out from the inputs, since no dimension is linear in it. Export with a "
         "Dim of its own for each dimension that holds it.");
  return slots_[symbol] = slotCount_++;
}

void ExpressionTable::define(Expr symbol, Expr definition) {
  entryOf_[symbol] = entryOf(definition);
  defined_.insert(symbol);
}

uint32_t ExpressionTable::append(fb::ExprOp op, std::vector<uint32_t> operands, int64_t bits) {
  operands.resize(3);
  entries_.emplace_back(bits, operands[0], operands[1], operands[2], op);
  return entries_.size() - 1;
}

uint32_t ExpressionTable::build(Expr expr) {
  if (!expr.isUniform())
    fail(ErrorKind::Internal, "the host cannot evaluate ", expr);
  std::vector<uint32_t> operands;
  for (Expr operand : expr->operands)
    operands.push_back(entryOf(operand));
  auto fold = [&](fb::ExprOp op) {
    uint32_t total = operands[0];
    for (uint32_t operand : std::span(operands).subspan(1))
      total = append(op, {total, operand});
    return total;
  };

  switch (expr.kind()) {
  case ExprKind::Constant:
    return append(fb::ExprOp::Constant, {}, expr->number);
  case ExprKind::RealConstant:
    return append(fb::ExprOp::RealConstant, {}, expr->number);
  case ExprKind::Product:
    return fold(fb::ExprOp::Mul);
  case ExprKind::Sum:
    for (size_t i = 0; i < operands.size(); ++i)
      if (expr->coefficients[i] != 1)
        operands[i] = append(fb::ExprOp::Mul, {operands[i], entryOf(expr->coefficients[i])});
    if (expr->number != 0)
      operands.push_back(entryOf(expr->number));
    return fold(fb::ExprOp::Add);
#define PUMICE_CASE(name)                                                                          \
  case ExprKind::name:                                                                             \
    return append(fb::ExprOp::name, operands);
    PUMICE_EXPR_FUNCTIONS(PUMICE_CASE)
#undef PUMICE_CASE
  default:
    return append(fb::ExprOp::Slot, {}, slotOf(expr));
  }
}

} // namespace pumice
