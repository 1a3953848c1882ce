// A quantized weight is a small integer, its level, under a scale and an offset that many share.
#pragma once

#include "pumice/IR/Scalar.h"

namespace pumice {

/// `factor * (level * scale + offset)`. A sum of such terms takes the scale and the offset once.
struct ScaledLevel {
  Scalar factor;
  /// As a float.
  Scalar level;
  Scalar scale;
  std::optional<Scalar> offset;
};

std::optional<ScaledLevel> asScaledLevel(Scalar term);

} // namespace pumice
