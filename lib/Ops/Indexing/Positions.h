// What the operators that index by a tensor's values share.
#pragma once

#include "Common/Lowering.h"
#include "pumice/IR/Ordering.h"

namespace pumice::ops {

/// A 0-d tensor as a vector of one element, which is how PyTorch indexes and sorts it.
Tensor atLeastVector(Builder &b, const Tensor &self);

/// Runs of the given i32 lengths, laid end to end.
class Runs {
public:
  Runs(Builder &b, Expr count, const std::function<Scalar(Expr run)> &length);
  /// One run for each element of `mask` in row-major order, of length 1 where it is not zero.
  static Runs ofNonzero(Builder &b, const Tensor &mask);

  /// The total length of the runs up to and including `run`.
  Scalar end(Expr run) const { return ends_.loadOrZero({run}); }
  Scalar total() const { return end(ends_.size(0) - 1); }
  /// Makes the total a size, which the host reads. It is known to be at most `largest`.
  Expr readTotal(Builder &b, std::optional<Expr> largest) const;
  /// For each of the first `count` positions, the i32 number of the run that holds it.
  Tensor owners(Builder &b, Expr count) const;

private:
  Tensor ends_;
};

/// The row-major i32 positions of the elements that are not zero.
Tensor nonzeroPositions(Builder &b, const Tensor &mask);
/// For each axis, the i32 coordinates of the elements that are not zero.
Tensors nonzeroCoordinates(Builder &b, const Tensor &mask);

/// torch.index_select by positions that are known to be in range.
Tensor pickAlong(Builder &b, const Tensor &self, size_t axis, const Tensor &positions);

/// NumPy's advanced indexing: where each element of `self[indices]` lies in `self`.
class AdvancedIndex {
public:
  /// None leaves an axis whole, and a mask stands for the coordinates of its true elements.
  AdvancedIndex(Builder &b, const Shape &indexed, const std::vector<MaybeTensor> &indices);

  const Shape &shape() const { return shape_; }
  /// Fails the call for an index out of range, unless `clamps`.
  Index source(const Builder &b, const Index &at, bool clamps = false) const;

private:
  Shape indexed_;
  /// One for each axis of `indexed_`.
  std::vector<MaybeTensor> indices_;
  /// The shape that the indices broadcast to, and where it starts in `shape_`.
  Shape selection_;
  size_t firstSelected_ = 0;
  Shape shape_;
};

constexpr bool isMask(DType dtype) { return dtype == DType::Bool || dtype == DType::U8; }

} // namespace pumice::ops
