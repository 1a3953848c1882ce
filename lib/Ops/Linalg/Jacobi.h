// Jacobi's method, on stacks of matrices. It turns half of all columns against the other half at
// once, which suits a GPU better than LAPACK's methods do.
#pragma once

#include "Linalg/Matrices.h"

namespace pumice::ops {

/// Up to this many columns a fixed number of sweeps is cheaper than asking whether it is done.
inline constexpr int64_t kMostColumnsUntested = 4;

struct Diagonalized {
  /// Divided by `magnitudes`.
  Tensor scaled;
  /// The product of the rotations, V.
  Tensor basis;
  Tensor magnitudes;
  /// For each matrix, whether it failed to converge, as one that is not finite does.
  Tensor failures;
};

/// Gives A V, whose columns are orthogonal; or for a `symmetric` A, V^T A V, which is diagonal.
Diagonalized diagonalize(Builder &b, const Tensor &stack, bool symmetric);

} // namespace pumice::ops
