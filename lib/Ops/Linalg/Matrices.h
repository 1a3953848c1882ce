// Dense linear algebra works on stacks of matrices: tensors of [count, rows, columns].
#pragma once

#include "Common/FullPrecision.h"
#include "Common/Lowering.h"

namespace pumice::ops {

inline constexpr DTypeSet kFactorable{DType::F32, DType::F64};

/// The batch axes of an operator's matrices. While it lives, nothing is stored as halves.
class MatrixBatch {
public:
  MatrixBatch(Builder &b, Shape batch) : b_(b), batch_(std::move(batch)), precise_(b) {}
  /// The one that all of `matrices` broadcast to.
  static MatrixBatch of(Builder &b, const Tensors &matrices);

  const Shape &shape() const { return batch_; }
  /// With the batch as one axis, before the last `ownAxes`.
  Tensor stacked(const Tensor &tensor, size_t ownAxes = 2) const;
  /// Refuses calls in which the matrices are not square.
  Tensor stackedSquares(const Tensor &matrices) const;
  Tensor unstacked(const Tensor &stack) const;

private:
  Builder &b_;
  Shape batch_;
  FullPrecision precise_;
};

using MatrixElement = std::function<Scalar(Expr item, Expr row, Expr column)>;
Tensor mapMatrices(Builder &b, const Shape &shape, DType dtype, const MatrixElement &element);

Tensor identityMatrices(Builder &b, Expr count, Expr rows, Expr columns, DType dtype);
Tensor transposed(Builder &b, const Tensor &stack);
Tensor multiplied(Builder &b, const Tensor &lhs, const Tensor &rhs);
/// The symmetric matrices that one triangle gives.
Tensor mirrored(Builder &b, const Tensor &stack, bool upper);
/// Zero outside the triangle. With `unit` the diagonal is 1.
Tensor triangleOf(Builder &b, const Tensor &stack, bool upper, bool unit = false);

/// For each matrix, the power of two at or below its largest element, or 1 if there is none.
/// Dividing by it is exact, and keeps squares from overflowing.
Tensor magnitudesOf(Builder &b, const Tensor &stack);
/// The distance from 1 to the next number.
double epsilonOf(DType dtype);

/// LAPACK's `info`: for each matrix, the place from 1 of its first bad diagonal element, or 0.
Tensor firstBadDiagonal(Builder &b, const Tensor &stack,
                        const std::function<Scalar(Scalar element)> &isBad);
Tensor firstZeroDiagonal(Builder &b, const Tensor &stack);
/// `stack`; but the call fails for a matrix whose `info` is not zero.
Tensor checkedBy(Builder &b, const Tensor &stack, const Tensor &info, const std::string &what);

} // namespace pumice::ops
