// The QR factorization by reflections, on stacks of matrices, with LAPACK's signs.
#pragma once

#include "Linalg/Matrices.h"

namespace pumice::ops {

/// Each reflection is I - tau v v^T.
struct Reflections {
  /// R, and below the diagonal each v without its leading 1.
  Tensor packed;
  /// [count, reflections]
  Tensor taus;

  /// The first columns of their product, which is Q.
  Tensor firstColumns(Builder &b, Expr columns) const;
};

Reflections reflectToTriangle(Builder &b, const Tensor &stack);

} // namespace pumice::ops
