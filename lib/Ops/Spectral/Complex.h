// Complex numbers within scalar bodies.
#pragma once

#include "Common/Lowering.h"

namespace pumice::ops {

struct Complex {
  Scalar real;
  Scalar imaginary;
};

Complex operator*(const Complex &a, const Complex &b);
Complex operator/(const Complex &a, const Complex &b);
Scalar magnitudeOf(const Complex &z);

/// Each operand is its two parts, or a lone real one.
Tensors mapComplex(Builder &b, const std::vector<Operands> &operands, DType dtype,
                   const std::function<Complex(const std::vector<Complex> &)> &element);
/// The dtype of the parts of their sum.
DType partType(const Operands &first, const Operands &second);

} // namespace pumice::ops
