#include "Common/SmallFloats.h"

#include <cmath>

namespace pumice::ops {

constexpr int kFloatMantissaBits = 23;
constexpr int kFloatBias = 127;
constexpr int kFloatInfinity = 0x7f800000;
constexpr int kFloatNan = 0x7fc00000;

Scalar SmallFloat::decode(Scalar bits) const {
  int width = exponentBits + mantissaBits, shift = kFloatMantissaBits - mantissaBits;
  int largest = (1 << width) - 1, mantissaMask = (1 << mantissaBits) - 1;
  Scalar magnitude = bits & largest, sign = (bits >> width) & 1;
  Scalar subnormal = cast(magnitude, DType::F32) * std::ldexp(1.0, 1 - bias - mantissaBits);
  Scalar word = select(isAtMost(magnitude, mantissaMask), bitcast(subnormal),
                       (magnitude << shift) + ((kFloatBias - bias) << kFloatMantissaBits));
  if (specials == Specials::AsInIeee)
    word = select(isAtMost(largest - mantissaMask, magnitude), word | kFloatInfinity, word);
  else if (specials == Specials::LargestIsNan)
    word = select(isEqual(magnitude, largest), kFloatNan, word);
  else
    word = select(isEqual(magnitude, 0) & isEqual(sign, 1), kFloatNan, word);
  return bitcast(word | (sign << 31));
}

Scalar SmallFloat::encode(Scalar value) const {
  int width = exponentBits + mantissaBits, shift = kFloatMantissaBits - mantissaBits;
  int largest = (1 << width) - 1, mantissaMask = (1 << mantissaBits) - 1;
  Scalar word = bitcast(value) & INT32_MAX, sign = ((bitcast(value) >> 31) & 1) << width;
  Scalar isNotANumber = isLess(kFloatInfinity, word);
  // Just under half a step, and one more if the last bit that stays is odd, rounds ties to even.
  Scalar normal = (word - ((kFloatBias - bias) << kFloatMantissaBits) + ((1 << (shift - 1)) - 1) +
                   ((word >> shift) & 1)) >>
                  shift;
  int leastNormal = (kFloatBias + 1 - bias) << kFloatMantissaBits;
  Scalar steps = round(bitcast(min(word, leastNormal)) * std::ldexp(1.0, bias - 1 + mantissaBits));
  Scalar magnitude = select(isLess(word, leastNormal), cast(steps, DType::I32), normal);
  if (specials == Specials::AsInIeee) {
    int infinity = largest - mantissaMask;
    Scalar payload = (word >> shift) & mantissaMask;
    Scalar nan = select(isEqual(payload, 0), largest, payload | (width > 8 ? infinity : largest));
    return sign | select(isNotANumber, nan, min(magnitude, infinity));
  }
  if (specials == Specials::LargestIsNan)
    return sign | select(isNotANumber, largest, min(magnitude, largest - 1));
  return select(isLess(largest, magnitude), largest + 1,
                select(isEqual(magnitude, 0), 0, sign | magnitude));
}

} // namespace pumice::ops
