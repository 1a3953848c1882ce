#include "program/Expressions.h"

#include "support/Failure.h"

#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace pumice::engine {
namespace {

using Op = fb::ExprOp;

int64_t fromReal(double value) { return std::bit_cast<int64_t>(value); }

Number checkedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? Number() : sum;
}

Number checkedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? Number() : product;
}

Number flooredQuotient(int64_t a, int64_t b) {
  if (b == 0 || b == -1)
    return b == 0 ? Number() : checkedMul(a, -1);
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Number flooredRemainder(int64_t a, int64_t b) {
  if (b == 0 || b == -1)
    return b == 0 ? Number() : 0;
  int64_t remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

Number checkedPow(int64_t base, int64_t exponent) {
  if (exponent <= 0)
    return exponent == 0 ? 1 : Number();
  Number half = checkedPow(base, exponent / 2);
  Number square = half ? checkedMul(*half, *half) : half;
  return square && exponent % 2 != 0 ? checkedMul(*square, base) : square;
}

Number wholeToInteger(double value) {
  constexpr double kLimit = 0x1p63;
  return value >= -kLimit && value < kLimit ? static_cast<int64_t>(value) : Number();
}

double realRemainder(double a, double b) {
  double remainder = std::fmod(a, b);
  if (remainder == 0)
    return std::copysign(0.0, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/// Rounds the exact value, half to even: 0.35 lies below its decimal, and gives 0.3.
double roundedToDigits(double value, double digits) {
  constexpr int kMostDigits = 330;
  if (!std::isfinite(value) || !(digits < kMostDigits))
    return value;
  if (digits <= 0)
    return std::copysign(value - std::remainder(value, std::pow(10, -digits)), value);
  std::array<char, size_t{2} * kMostDigits> text{};
  std::snprintf(text.data(), text.size(), "%.*f", static_cast<int>(digits), value);
  return std::strtod(text.data(), nullptr);
}

// clang-format off
Number applyOp(Op op, int64_t a, int64_t b) {
  auto x = std::bit_cast<double>(a);
  auto y = std::bit_cast<double>(b);
  switch (op) {
  case Op::Add:         return checkedAdd(a, b);
  case Op::Mul:         return checkedMul(a, b);
  case Op::FloorDiv:    return flooredQuotient(a, b);
  case Op::Mod:         return flooredRemainder(a, b);
  case Op::Min:         return std::min(a, b);
  case Op::Max:         return std::max(a, b);
  case Op::NonNegative: return a >= 0;
  case Op::IsZero:      return a == 0;
  case Op::Pow:         return checkedPow(a, b);
  case Op::BitAnd:      return a & b;
  case Op::BitOr:       return a | b;
  case Op::BitXor:      return a ^ b;
  case Op::Floor:       return wholeToInteger(std::floor(x));
  case Op::Ceil:        return wholeToInteger(std::ceil(x));
  case Op::Trunc:       return wholeToInteger(std::trunc(x));
  case Op::Round:       return wholeToInteger(std::nearbyint(x));
  case Op::RealLess:    return x < y;
  case Op::RealEqual:   return x == y;
  case Op::ToReal:      return fromReal(static_cast<double>(a));
  case Op::RealAdd:     return fromReal(x + y);
  case Op::RealMul:     return fromReal(x * y);
  case Op::RealDiv:     return fromReal(x / y);
  case Op::RealPow:     return fromReal(std::pow(x, y));
  case Op::RealMod:     return fromReal(realRemainder(x, y));
  case Op::RealRound:   return fromReal(roundedToDigits(x, y));
  case Op::RealSqrt:    return fromReal(std::sqrt(x));
  case Op::RealExp:     return fromReal(std::exp(x));
  case Op::RealLog:     return fromReal(std::log(x));
  case Op::RealLog2:    return fromReal(std::log2(x));
  case Op::RealSin:     return fromReal(std::sin(x));
  case Op::RealCos:     return fromReal(std::cos(x));
  case Op::RealTan:     return fromReal(std::tan(x));
  case Op::RealSinh:    return fromReal(std::sinh(x));
  case Op::RealCosh:    return fromReal(std::cosh(x));
  case Op::RealTanh:    return fromReal(std::tanh(x));
  case Op::RealAsin:    return fromReal(std::asin(x));
  case Op::RealAcos:    return fromReal(std::acos(x));
  case Op::RealAtan:    return fromReal(std::atan(x));
  case Op::RealAsinh:   return fromReal(std::asinh(x));
  case Op::Constant: case Op::RealConstant: case Op::Slot: case Op::Select: break;
  }
  return std::nullopt;
}
// clang-format on

} // namespace

// clang-format off
unsigned operandCount(Op op) {
  switch (op) {
  case Op::Constant: case Op::RealConstant: case Op::Slot:
    return 0;
  case Op::Add: case Op::Mul: case Op::FloorDiv: case Op::Mod: case Op::Min: case Op::Max:
  case Op::Pow: case Op::BitAnd: case Op::BitOr: case Op::BitXor: case Op::RealLess:
  case Op::RealEqual: case Op::RealAdd: case Op::RealMul: case Op::RealDiv: case Op::RealPow:
  case Op::RealMod: case Op::RealRound:
    return 2;
  case Op::Select:
    return 3;
  default:
    return 1;
  }
}
// clang-format on

Expressions::Expressions(const ExpressionList &table, uint32_t slotCount)
    : table_(table), slots_(slotCount) {
  for (const fb::Expression *expression : table_) {
    const std::array operands = {expression->a(), expression->b(), expression->c()};
    bool dynamic = expression->op() == Op::Slot;
    for (uint32_t operand : std::span(operands).first(operandCount(expression->op())))
      dynamic = dynamic || isDynamic_[operand];
    if (dynamic)
      dynamic_.push_back(static_cast<uint32_t>(values_.size()));
    isDynamic_.push_back(dynamic);
    values_.push_back(evaluate(*expression));
  }
}

void Expressions::setSlot(uint32_t slot, Number value) {
  stale_ = stale_ || slots_[slot] != value;
  slots_[slot] = value;
}

void Expressions::update() {
  if (!stale_)
    return;
  for (uint32_t index : dynamic_)
    values_[index] = evaluate(*table_[index]);
  stale_ = false;
  ++version_;
}

Number Expressions::evaluate(const fb::Expression &expression) const {
  Op op = expression.op();
  unsigned count = operandCount(op);
  if (count == 0)
    return op == Op::Slot ? slots_[static_cast<size_t>(expression.bits())] : expression.bits();
  Number a = values_[expression.a()];
  if (a && op == Op::Select)
    return values_[*a != 0 ? expression.b() : expression.c()];
  Number b = count == 2 ? values_[expression.b()] : 0;
  return a && b ? applyOp(op, *a, *b) : Number();
}

uint64_t Expressions::size(uint32_t expression, const char *what, const char *name) const {
  Number value = values_[expression];
  if (!value || *value < 0)
    raise(PUMICE_ERROR_INPUT, "for these inputs ", what, *name != '\0' ? " " : "", name,
          value ? message(" would be ", *value) : " overflows or divides by zero",
          ". Call the model with other sizes.");
  return static_cast<uint64_t>(*value);
}

uint64_t Expressions::byteSize(const fb::HostTensor &tensor) const {
  const char *name = text(tensor.name());
  Number bytes = static_cast<int64_t>(elementSize(tensor.dtype()));
  for (uint32_t expression : list(tensor.shape())) {
    auto extent = static_cast<int64_t>(size(expression, "a size of tensor", name));
    bytes = bytes || extent == 0 ? checkedMul(bytes.value_or(0), extent) : bytes;
  }
  if (!bytes || static_cast<uint64_t>(*bytes) > PTRDIFF_MAX)
    raise(PUMICE_ERROR_OUT_OF_MEMORY, "for these inputs tensor ", name,
          " is too large to address. Call the model with smaller sizes.");
  return static_cast<uint64_t>(*bytes);
}

} // namespace pumice::engine
