// Reading a tensor between its elements.
#pragma once

#include "Common/Lowering.h"

namespace pumice::ops {

/// `coordinate * scale - 0.5` on an axis of `size`, rounded once, as by PyTorch's fused
/// multiply-add.
Scalar centredPosition(Scalar coordinate, Scalar scale, Expr size);

/// One of the positions along an axis that a sample is blended from.
struct Tap {
  Expr position;
  Scalar weight;
  /// The element counts as zero unless this holds.
  Scalar isInside = Scalar::boolean(true);
};
using Taps = std::vector<Tap>;

/// Blends `input` at the leading index `prefix`, with one list of taps for each further axis.
Scalar blend(const Tensor &input, const Index &prefix, std::span<const Taps> axes);

/// Keys' cubic convolution kernel at `distance`, which is not negative.
Scalar cubicWeight(Scalar distance, double sharpness);

/// The weights of the two or four elements around a point that lies `fraction` past an element.
Scalars neighbourWeights(Scalar fraction, bool cubic);

} // namespace pumice::ops
