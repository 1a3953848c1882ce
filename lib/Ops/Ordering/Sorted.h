#pragma once

#include "Indexing/Positions.h"

namespace pumice::ops {

/// A tensor in stable order along one axis. A NaN is the largest value.
class Sorted {
public:
  /// With `kept`, only so many of the first elements may be asked for.
  Sorted(Builder &b, const Tensor &self, int64_t dim, bool descending = false,
         std::optional<Expr> kept = {})
      : input_(atLeastVector(b, self)), axis_(wrapAxis(dim, input_.rank())),
        order_(b.sort(input_.shape(), axis_, descending, input_, kept)) {}

  size_t axis() const { return axis_; }
  const Shape &shape() const { return input_.shape(); }
  Expr length() const { return input_.size(axis_); }
  DType dtype() const { return input_.dtype(); }

  /// The i32 position along the axis that the element `at` had before sorting.
  Scalar origin(const Index &at) const { return order_(at); }
  Scalar operator()(const Index &at) const {
    return input_(replaced(at, axis_, indirectIndex(origin(at), length())));
  }

private:
  Tensor input_;
  size_t axis_;
  Tensor order_;
};

} // namespace pumice::ops
