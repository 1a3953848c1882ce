// What the modes of torch.nn.functional.interpolate share.
#pragma once

#include "Spatial/Sampling.h"

namespace pumice::ops {

enum class ResizeFilter : uint8_t { Linear, Cubic, Lanczos };

/// One spatial axis of a resize.
struct ResizedAxis {
  Expr input;
  Expr output;
  /// The user's scale factor, which then stands in for the ratio of the sizes.
  std::optional<Expr> factor;
  bool alignCorners = false;

  /// The distance in the input between neighbouring outputs, as a real number.
  Expr step() const;
  /// The two or four inputs around the output `at`, with weights of the float type `real`.
  Taps neighbours(Expr at, bool cubic, DType real) const;
};
using ResizedAxes = std::vector<ResizedAxis>;

/// Resizes one axis at a time, from the last, through tables of weights. Antialiasing widens the
/// filter with the step. Bytes are blended in fixed point, as PyTorch does.
Tensor resizeSeparably(Builder &b, const Tensor &input, const ResizedAxes &axes,
                       ResizeFilter filter, bool antialias);

} // namespace pumice::ops
