// The scalar functions, applied to every lane.
#pragma once

#include "Elements.h"

#include <cmath>

namespace pumice::cpu {

using fb::CpuOp;

/// Applies `operation` as unsigned integers do, where T is an integer.
template <class T, class Operation> T wrapping(T a, T b, Operation operation) {
  if constexpr (std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(operation(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
  } else {
    return operation(a, b);
  }
}
template <class T> T sum(T a, T b) { return wrapping(a, b, std::plus()); }
template <class T> T difference(T a, T b) { return wrapping(a, b, std::minus()); }
template <class T> T product(T a, T b) { return wrapping(a, b, std::multiplies()); }
// NOLINTBEGIN(misc-redundant-expression): a NaN differs from itself, and wins.
template <class T> T smaller(T a, T b) { return ((a < b) | (a != a)) ? a : b; }
template <class T> T larger(T a, T b) { return ((a > b) | (a != a)) ? a : b; }
// NOLINTEND(misc-redundant-expression)

template <class T> T quotient(T a, T b) {
  if (b == 0)
    return 0;
  return b == -1 ? difference(T{0}, a) : a / b;
}
template <class T> T remainderOf(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }

inline int64_t floorDiv(int64_t a, int64_t b) {
  int64_t rest = remainderOf(a, b);
  return quotient(a, b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}
inline int64_t floorMod(int64_t a, int64_t b) {
  int64_t rest = remainderOf(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

struct FunctionLanes {
  std::array<const void *, 3> operands;
  void *result;
  int64_t count;
};

/// How many of `a`, `b` and `c` an instruction uses.
size_t operandCount(CpuOp op);
/// Whether `op`, FloorDiv or later, is defined for operands of this type. For Select, that is the
/// type of the two choices.
bool isDefinedFor(CpuOp op, DType type);
void applyFunction(CpuOp op, DType type, const FunctionLanes &lanes);

} // namespace pumice::cpu
