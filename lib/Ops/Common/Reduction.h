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

} // namespace pumice::ops
