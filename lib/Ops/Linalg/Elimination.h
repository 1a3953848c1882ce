// Gaussian elimination, on stacks of matrices.
#pragma once

#include "Linalg/Matrices.h"

namespace pumice::ops {

inline constexpr const char *kSingularMatrix =
    "the matrix is singular: a diagonal element of its factors is zero";

struct LuFactors {
  /// U, with L below the diagonal.
  Tensor packed;
  /// [count, steps]: the row, counted from 1, that each step swapped with its own.
  Tensor pivots;
};
LuFactors factorLu(Builder &b, const Tensor &stack, bool swapsRows);

struct Solution {
  Tensor values;
  /// Not zero for a singular matrix.
  Tensor info;
};
Solution solveSystems(Builder &b, const Tensor &squares, const Tensor &rightSides);

/// torch.linalg.inv, of a tensor with any batch axes.
Tensor inverseOf(Builder &b, const Tensor &matrices);

} // namespace pumice::ops
