#include "Functions.h"

#include <bit>

namespace pumice::cpu {
namespace {

template <class T, class Function>
void applyToLanes(const FunctionLanes &lanes, Function function) {
  const auto *a = static_cast<const T *>(lanes.operands[0]);
  const auto *b = static_cast<const T *>(lanes.operands[1]);
  auto element = [=](int64_t i) {
    if constexpr (std::is_invocable_v<Function, T>)
      return function(a[i]);
    else
      return function(a[i], b[i]);
  };
  using Out = std::conditional_t<std::is_same_v<decltype(element(0)), bool>, Flag, T>;
  auto *out = static_cast<Out *>(lanes.result);
  for (int64_t i = 0, count = lanes.count; i < count; ++i)
    out[i] = static_cast<Out>(element(i));
}

template <class T> void selectLanes(const FunctionLanes &lanes) {
  const auto *condition = static_cast<const Flag *>(lanes.operands[0]);
  const auto *ifTrue = static_cast<const T *>(lanes.operands[1]);
  const auto *ifFalse = static_cast<const T *>(lanes.operands[2]);
  auto *out = static_cast<T *>(lanes.result);
  for (int64_t i = 0, count = lanes.count; i < count; ++i) {
    T chosen = ifTrue[i];
    T other = ifFalse[i];
    out[i] = condition[i] != 0 ? chosen : other;
  }
}

template <class T> bool shiftsOut(T count) { return count < 0 || count >= T{sizeof(T) * 8}; }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PUMICE_OF_ONE(op, value)                                                                   \
  case CpuOp::op:                                                                                  \
    return applyToLanes<T>(lanes, [](T a) { return value; })
#define PUMICE_OF_TWO(op, value)                                                                   \
  case CpuOp::op:                                                                                  \
    return applyToLanes<T>(lanes, [](T a, T b) { return value; })
// NOLINTEND(bugprone-macro-parentheses)

template <std::floating_point T> void applyOfKind(CpuOp op, const FunctionLanes &lanes) {
  switch (op) {
    PUMICE_OF_TWO(Add, a + b);
    PUMICE_OF_TWO(Sub, a - b);
    PUMICE_OF_TWO(Mul, a * b);
    PUMICE_OF_TWO(Div, a / b);
    PUMICE_OF_TWO(Rem, std::fmod(a, b));
    PUMICE_OF_ONE(Neg, -a);
    PUMICE_OF_ONE(Abs, std::abs(a));
    PUMICE_OF_ONE(Floor, std::floor(a));
    PUMICE_OF_ONE(Ceil, std::ceil(a));
    PUMICE_OF_ONE(Trunc, std::trunc(a));
    PUMICE_OF_ONE(Round, std::rint(a));
    PUMICE_OF_TWO(CopySign, std::copysign(a, b));
    PUMICE_OF_ONE(Sqrt, std::sqrt(a));
    PUMICE_OF_ONE(Rsqrt, 1 / std::sqrt(a));
    PUMICE_OF_TWO(Pow, std::pow(a, b));
    PUMICE_OF_ONE(Exp, std::exp(a));
    PUMICE_OF_ONE(Expm1, std::expm1(a));
    PUMICE_OF_ONE(Log, std::log(a));
    PUMICE_OF_ONE(Log1p, std::log1p(a));
    PUMICE_OF_ONE(Sin, std::sin(a));
    PUMICE_OF_ONE(Cos, std::cos(a));
    PUMICE_OF_ONE(Tan, std::tan(a));
    PUMICE_OF_TWO(Atan2, std::atan2(a, b));
    PUMICE_OF_ONE(Tanh, std::tanh(a));
    PUMICE_OF_ONE(Erf, std::erf(a));
    PUMICE_OF_ONE(Erfc, std::erfc(a));
  default:
    return;
  }
}

/// Indices are mostly divided by a power of two, which needs no division.
template <class T> bool dividesByShifting(CpuOp op, const FunctionLanes &lanes) {
  std::span divisors(static_cast<const T *>(lanes.operands[1]), lanes.count);
  T divisor = divisors.empty() ? 0 : divisors[0], differences = 0;
  for (T other : divisors)
    differences |= other ^ divisor;
  if (differences != 0 || divisor <= 0 || !std::has_single_bit(static_cast<uint64_t>(divisor)))
    return false;
  int shift = std::countr_zero(static_cast<uint64_t>(divisor));
  if (op == CpuOp::FloorDiv)
    applyToLanes<T>(lanes, [shift](T a) { return a >> shift; });
  else
    applyToLanes<T>(lanes, [divisor](T a) { return a & (divisor - 1); });
  return true;
}

template <std::signed_integral T> void applyOfKind(CpuOp op, const FunctionLanes &lanes) {
  if ((op == CpuOp::FloorDiv || op == CpuOp::FloorMod) && dividesByShifting<T>(op, lanes))
    return;
  switch (op) {
    PUMICE_OF_TWO(FloorDiv, floorDiv(a, b));
    PUMICE_OF_TWO(FloorMod, floorMod(a, b));
    PUMICE_OF_TWO(Add, sum(a, b));
    PUMICE_OF_TWO(Sub, difference(a, b));
    PUMICE_OF_TWO(Mul, product(a, b));
    PUMICE_OF_TWO(Div, quotient(a, b));
    PUMICE_OF_TWO(Rem, remainderOf(a, b));
    PUMICE_OF_ONE(Neg, difference(T{0}, a));
    PUMICE_OF_ONE(Abs, a < 0 ? difference(T{0}, a) : a);
    PUMICE_OF_TWO(And, a & b);
    PUMICE_OF_TWO(Or, a | b);
    PUMICE_OF_TWO(Xor, a ^ b);
    PUMICE_OF_ONE(Not, ~a);
    PUMICE_OF_TWO(ShiftLeft, shiftsOut(b) ? 0 : a << b);
    PUMICE_OF_TWO(ShiftRight, a >> (shiftsOut(b) ? T{sizeof(T) * 8 - 1} : b));
  default:
    return;
  }
}

template <std::same_as<Flag> T> void applyOfKind(CpuOp op, const FunctionLanes &lanes) {
  switch (op) {
  case CpuOp::Mul:
    PUMICE_OF_TWO(And, a & b);
  case CpuOp::Add:
    PUMICE_OF_TWO(Or, a | b);
    PUMICE_OF_TWO(Xor, a ^ b);
    PUMICE_OF_ONE(Not, a ^ 1);
  default:
    return;
  }
}

template <class T> void applyOfType(CpuOp op, const FunctionLanes &lanes) {
  switch (op) {
    PUMICE_OF_TWO(Min, smaller(a, b));
    PUMICE_OF_TWO(Max, larger(a, b));
    PUMICE_OF_TWO(Equal, a == b);
    PUMICE_OF_TWO(Less, a < b);
    PUMICE_OF_TWO(AtMost, a <= b);
  case CpuOp::Select:
    return selectLanes<T>(lanes);
  default:
    return applyOfKind<T>(op, lanes);
  }
}

#undef PUMICE_OF_ONE
#undef PUMICE_OF_TWO

} // namespace

size_t operandCount(CpuOp op) {
  using enum CpuOp;
  if (op <= Variable)
    return 0;
  if (op == Select)
    return 3;
  if (op >= Floor)
    return op == CopySign || op == Pow || op == Atan2 ? 2 : 1;
  return op <= Bitcast || op == Neg || op == Abs || op == Not ? 1 : 2;
}

bool isDefinedFor(CpuOp op, DType type) {
  using enum CpuOp;
  if (op == FloorDiv || op == FloorMod)
    return type == DType::I64;
  if (op >= Floor)
    return isFloat(type);
  if (op == ShiftLeft || op == ShiftRight)
    return !isFloat(type) && type != DType::Bool;
  if (op >= And && op <= Not)
    return !isFloat(type);
  return type != DType::Bool || op == Add || op == Mul || op >= Min;
}

void applyFunction(CpuOp op, DType type, const FunctionLanes &lanes) {
  withLaneType(type, [&]<class T>(T) { applyOfType<T>(op, lanes); });
}

} // namespace pumice::cpu
