#include "Spatial/Sampling.h"

namespace pumice::ops {
namespace {

Scalar innerCubic(Scalar x, double a) { return ((a + 2) * x - (a + 3)) * x * x + 1; }
Scalar outerCubic(Scalar x, double a) { return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; }

} // namespace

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
