// Reductions over some of a shape's axes.
#pragma once

#include "pumice/Ops/Operand.h"

namespace pumice::ops {

/// Splits the axes of a shape into those that stay and those that are reduced.
class Reduction {
public:
  /// No `dims` means every axis.
  Reduction(Shape input, const Ints &dims, bool keepdim);

  const Shape &shape() const { return shape_; }
  const Shape &inner() const { return inner_; }
  /// The number of terms of each result.
  Expr count() const { return product(inner_); }
  /// The index in the result that the input's element `at` goes to.
  Index resultIndex(const Index &at) const;
  /// The position of the input's element `at` among the terms of its result.
  Expr termPosition(const Index &at) const;
  /// Combines `term`, a function of an index into the input.
  Tensor apply(Builder &b, Combine combine, DType dtype, const Builder::Body &term) const;

private:
  Shape input_;
  std::vector<bool> isReduced_;
  bool keepdim_;
  Shape shape_;
  Shape inner_;
};

/// aten::sum.
Tensor sumOver(Builder &b, const Tensor &self, const Ints &dims, bool keepdim,
               std::optional<DType> dtype);
/// The mean of `term`, which is a float.
Tensor meanOf(Builder &b, const Reduction &reduction, DType dtype, const Builder::Body &term);
/// The p-norm of `term`, which is a float. `p` may be 0 or infinite.
Tensor normOf(Builder &b, const Reduction &reduction, DType dtype, double p,
              const Builder::Body &term);
/// The p-norm of first - second + eps, over `dims` of their common shape.
Tensor distance(Builder &b, const Tensor &first, const Tensor &second, double p, Number eps,
                const Ints &dims, bool keepdim);

/// Statistics of the rows of a tensor, kept in its compute type.
struct Moments {
  Tensor mean;
  /// The sum of the squared distances from the mean.
  Tensor spread;
};
Moments momentsOf(Builder &b, const Tensor &self, const Reduction &reduction);

/// With `zeroMaskedRows`, a row that is all -inf gives zeros, not NaN.
Tensor softmax(Builder &b, const Tensor &self, int64_t dim, DType dtype, bool zeroMaskedRows);
Tensor logSoftmax(Builder &b, const Tensor &self, int64_t dim, DType dtype);

} // namespace pumice::ops
