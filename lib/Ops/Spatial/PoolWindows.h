// The windows of a pooling, and what can be taken from them.
#pragma once

#include "Spatial/Geometry.h"

namespace pumice::ops {

/// Where each window of a pooling lies along one axis.
struct PoolAxis {
  Expr count;
  Expr taps;
  Expr dilation = 1;
  /// Of the window with the given index in the result.
  std::function<Expr(const Index &at)> start;
  /// Left out where every window has all of its taps.
  std::function<Expr(const Index &at)> length;

  Expr firstTapPastPadding(const Index &at) const {
    return max(start(at), mod(start(at), dilation));
  }
};

/// One `PoolAxis` for each of the input's last axes.
class Pooling {
public:
  Pooling(const Tensor &input, std::vector<PoolAxis> axes);

  Tensor largest(Builder &b) const;
  /// The position is that of the first largest element in its plane, or of the last NaN.
  Tensors largestWithPositions(Builder &b) const;
  Tensor average(Builder &b, const std::function<Expr(const Index &at)> &divisor) const;
  Expr windowSize(const Index &at) const;

private:
  Index source(const Index &at, const Index &tap) const;
  /// What PyTorch gives for a dilated window that steps over the whole input.
  Index firstTapPastPadding(const Index &at) const;
  Expr hasTap(const Index &at, const Index &tap) const;

  Tensor input_;
  std::vector<PoolAxis> axes_;
  size_t leading_;
  Shape shape_;
  Shape taps_;
};

Pooling slidingWindows(Builder &b, const Tensor &self, const std::vector<Slide> &slides,
                       bool ceilMode);
Pooling adaptiveWindows(Builder &b, const Tensor &self, const Shape &sizes, bool averages);

} // namespace pumice::ops
