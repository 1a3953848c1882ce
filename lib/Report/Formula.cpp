#include "pumice/Report/SizeSpace.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

namespace pumice {
namespace {

using Bits = std::optional<int64_t>;

Bits bitsOf(double real) { return std::bit_cast<int64_t>(real); }

Bits wholeNumber(double real) {
  return std::abs(real) < 0x1p63 ? Bits(static_cast<int64_t>(real)) : std::nullopt;
}

Bits floorQuotient(int64_t a, int64_t b) {
  if (b == 0 || a == INT64_MIN)
    return std::nullopt;
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Folding constants would give the same, but interns each number that it meets.
Bits applyToBits(Expr function, int64_t a, int64_t b) {
  auto x = std::bit_cast<double>(a), y = std::bit_cast<double>(b);
  // clang-format off
  switch (function.kind()) {
  case ExprKind::FloorDiv: return floorQuotient(a, b);
  case ExprKind::Mod: { Bits times = floorQuotient(a, b); return times ? a - *times * b : times; }
  case ExprKind::Min: return std::min(a, b);
  case ExprKind::Max: return std::max(a, b);
  case ExprKind::NonNegative: return a >= 0;
  case ExprKind::IsZero: return a == 0;
  case ExprKind::ToReal: return bitsOf(static_cast<double>(a));
  case ExprKind::RealAdd: return bitsOf(x + y);
  case ExprKind::RealMul: return bitsOf(x * y);
  case ExprKind::RealDiv: return y == 0 ? std::nullopt : bitsOf(x / y);
  case ExprKind::RealLess: return x < y;
  case ExprKind::RealEqual: return x == y;
  case ExprKind::Floor: return wholeNumber(std::floor(x));
  case ExprKind::Ceil: return wholeNumber(std::ceil(x));
  case ExprKind::Trunc: return wholeNumber(x);
  default: break;
  }
  // clang-format on
  std::vector<Expr> constants;
  for (Expr operand : function->operands) {
    bool isFirst = constants.empty();
    constants.push_back(operand.isReal() ? Expr::real(isFirst ? x : y) : Expr(isFirst ? a : b));
  }
  Expr folded = Expr::apply(function.kind(), std::move(constants));
  std::optional<double> real = folded.realConstant();
  return real ? bitsOf(*real) : folded.constant();
}

} // namespace

Formula::Formula(Expr expr, std::span<const Expr> symbols) {
  std::unordered_map<Expr, size_t> positions;
  forEachPart(expr, [&](Expr part) {
    positions[part] = steps_.size();
    Step &step = steps_.emplace_back(Step{part, {}});
    for (Expr operand : part->operands)
      step.operands.push_back(positions.at(operand));
    if (auto symbol = std::ranges::find(symbols, part); symbol != symbols.end())
      step.operands.push_back(symbol - symbols.begin());
  });
  values_.resize(steps_.size());
}

std::optional<int64_t> Formula::at(const SizeChoice &sizes) const {
  for (size_t position = 0; position < steps_.size(); ++position) {
    const Step &step = steps_[position];
    bool isGiven = step.part.kind() == ExprKind::Symbol && !step.operands.empty();
    values_[position] = isGiven ? sizes[step.operands[0]] : evaluate(step);
  }
  return values_.back();
}

std::optional<int64_t> Formula::evaluate(const Step &step) const {
  ExprKind kind = step.part.kind();
  auto operand = [&](size_t position) { return values_[step.operands[position]]; };
  if (kind == ExprKind::Constant || kind == ExprKind::RealConstant)
    return step.part->number;
  if (kind < ExprKind::Sum)
    return std::nullopt;
  if (kind == ExprKind::Select)
    return operand(0) ? operand(operand(0) != 0 ? 1 : 2) : std::nullopt;
  if (kind != ExprKind::Sum && kind != ExprKind::Product) {
    Bits first = operand(0), last = operand(step.operands.size() - 1);
    return first && last ? applyToBits(step.part, *first, *last) : std::nullopt;
  }

  int64_t total = kind == ExprKind::Sum ? step.part->number : 1;
  for (size_t position = 0; position < step.operands.size(); ++position) {
    Bits value = operand(position);
    int64_t term = 0;
    if (!value || (kind == ExprKind::Product
                       ? __builtin_mul_overflow(total, *value, &total)
                       : __builtin_mul_overflow(step.part->coefficients[position], *value, &term) ||
                             __builtin_add_overflow(total, term, &total)))
      return std::nullopt;
  }
  return total;
}

} // namespace pumice
