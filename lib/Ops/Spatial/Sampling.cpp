#include "Spatial/Sampling.h"

#include "pumice/Symbolic/Analysis.h"

namespace pumice::ops {
namespace {

Scalar innerCubic(Scalar x, double a) { return ((a + 2) * x - (a + 3)) * x * x + 1; }
Scalar outerCubic(Scalar x, double a) { return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; }

/// Two float32 parts of twelve bits, so that products of parts are exact.
std::pair<Scalar, Scalar> splitBits(Scalar x) {
  Scalar spread = x * 4097;
  Scalar high = spread - (spread - x);
  return {high, x - high};
}

} // namespace

Scalar centredPosition(Scalar coordinate, Scalar scale, Expr size) {
  // On a shorter axis, rounding twice moves a position by at most 2^-16 of an element.
  constexpr int64_t kShortAxis = 512;
  Scalar product = scale * coordinate;
  Scalar position = product - 0.5;
  if (product.type() != DType::F32 || provablyNonNegative(kShortAxis - size))
    return position;
  auto [a, b] = splitBits(coordinate);
  auto [c, d] = splitBits(scale);
  Scalar lost = (a * c - product + a * d + b * c + b * d) + (product - position - 0.5);
  return position + select(isNan(lost), 0, lost);
}

Scalar blend(const Tensor &input, const Index &prefix, std::span<const Taps> axes) {
  if (axes.empty())
    return input(prefix);
  std::optional<Scalar> sum;
  for (const Tap &tap : axes.front()) {
    Scalar element = blend(input, joined(prefix, {tap.position}), axes.subspan(1));
    Scalar term = select(tap.isInside, element, 0) * tap.weight;
    sum = sum ? *sum + term : term;
  }
  return sum.value_or(Scalar::integer(0, input.dtype()));
}

Scalar cubicWeight(Scalar distance, double sharpness) {
  return select(isLess(distance, 1), innerCubic(distance, sharpness),
                select(isLess(distance, 2), outerCubic(distance, sharpness), 0));
}

Scalars neighbourWeights(Scalar fraction, bool cubic) {
  if (!cubic)
    return {1 - fraction, fraction};
  constexpr double kSharpness = -0.75;
  return {outerCubic(fraction + 1, kSharpness), innerCubic(fraction, kSharpness),
          innerCubic(1 - fraction, kSharpness), outerCubic(2 - fraction, kSharpness)};
}

} // namespace pumice::ops
