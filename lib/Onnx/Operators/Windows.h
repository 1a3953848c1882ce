// Where the windows of a convolution or a pooling lie.
#pragma once

#include "Reader/Node.h"

namespace pumice::onnx {

/// Each member has one entry for each spatial axis. Those are the last axes of a tensor.
struct Windows {
  /// From the attributes of `node`. `auto_pad` is left to `padAutomatically`.
  Windows(Node &node, Shape kernel);
  /// With the kernel from `kernel_shape`, and `auto_pad` applied for the input `x`.
  static Windows ofPooling(Node &node, const Value &x);

  void padAutomatically(Node &node, const Value &x);
  /// Shares `total` between the two ends. An odd unit goes last only for SAME_UPPER.
  void sharePadding(size_t axis, Expr total, const std::string &autoPad);

  size_t count() const { return kernel.size(); }
  int64_t axisOf(size_t spatial) const { return static_cast<int64_t>(spatial - count()); }
  Expr reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// The padding after which the last window ends. It may be negative, or more than `after`.
  Shape paddingUsedAfter(const Value &x) const;

  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
  bool roundsUp = false;
};

/// The sum of each window of `x`, whose padding holds zeros.
Value sumWindows(const Value &x, const Windows &windows);

} // namespace pumice::onnx
