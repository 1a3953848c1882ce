// The arithmetic of windows that slide over a tensor's last axes.
#pragma once

#include "Common/Lowering.h"

namespace pumice::ops {

/// One value for each of `count` axes. A lone value stands for all of them.
Shape perAxis(const Shape &values, size_t count, std::string_view name);

/// How a window moves along one axis.
struct Slide {
  Expr kernel;
  Expr stride;
  Expr before;
  Expr after;
  Expr dilation;

  /// The distance from the first tap to the last, both included.
  Expr reach() const { return dilation * (kernel - 1) + 1; }
  /// Where a tap of the window numbered `window` lies in the input, before padding.
  Expr source(Expr window, Expr tap) const { return window * stride + tap * dilation - before; }
  /// The number of windows; refuses calls that have none. With `ceilMode` the last may overhang.
  Expr windowCount(Builder &b, Expr size, bool ceilMode = false) const;
};

/// With the same padding at both ends of each axis.
std::vector<Slide> slidesOf(Builder &b, const Shape &kernel, const Shape &stride,
                            const Shape &padding, const Shape &dilation);

/// Applies `lower`, which wants a leading batch axis, to a tensor that may lack one.
Tensor withBatchAxis(Builder &b, const Tensor &input, size_t batchedRank,
                     const std::function<Tensor(const Tensor &)> &lower);

} // namespace pumice::ops
