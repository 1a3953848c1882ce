// Triangular systems, on stacks of matrices. Only the named triangle is read.
#pragma once

#include "Linalg/Matrices.h"

namespace pumice::ops {

struct Triangle {
  Tensor stack;
  bool upper = false;
  /// The diagonal counts as 1.
  bool unit = false;

  Triangle flipped(Builder &b) const { return {transposed(b, stack), !upper, unit}; }
};

Tensor invertTriangle(Builder &b, const Triangle &triangle);
Tensor solveTriangle(Builder &b, const Triangle &triangle, const Tensor &rightSides);

} // namespace pumice::ops
