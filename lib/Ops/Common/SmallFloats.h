// Floats of 8 and 16 bits, to and from the integers that hold them.
#pragma once

#include "pumice/IR/Scalar.h"

namespace pumice::ops {

struct SmallFloat {
  /// What is not finite.
  enum class Specials : uint8_t {
    AsInIeee,
    LargestIsNan,
    NegativeZeroIsNan,
  };
  int exponentBits;
  int mantissaBits;
  int bias;
  Specials specials;

  /// From the low bits of an i32 to an f32.
  Scalar decode(Scalar bits) const;
  /// Rounds an f32 to nearest, and overflows as PyTorch does.
  Scalar encode(Scalar value) const;
};

inline constexpr SmallFloat kHalfFormat{5, 10, 15, SmallFloat::Specials::AsInIeee};

} // namespace pumice::ops
