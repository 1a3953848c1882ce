// Layers that are random in training mode, and plain otherwise.
#include "Random/Stream.h"

#include <cmath>

namespace pumice::ops {
namespace {

/// With `wholeChannels`, all the elements of a channel share one draw.
Tensor keptMask(Builder &b, const Tensor &input, double p, bool wholeChannels) {
  require(p >= 0 && p <= 1, "p is ", p);
  Shape shape = input.shape();
  for (size_t axis = 2; wholeChannels && axis < shape.size(); ++axis)
    shape[axis] = 1;
  RandomStream stream(b, shape);
  return b.map(shape, DType::Bool,
               [&](const Index &at) { return isAtMost(p, stream.uniform(at, DType::F32)); });
}

Tensor dropUnkept(Builder &b, const Tensor &input, const Tensor &kept, double p) {
  require(isFloating(input.dtype()), "input is ", input.dtype(), " in training mode");
  return pointwise(b, {input, kept}, input.dtype(), input.dtype(),
                   [&](const Scalars &x) { return x[0] * (x[1] * (p == 1 ? 0 : 1 / (1 - p))); });
}

auto dropout(bool wholeChannels) {
  return [=](Builder &b, const Tensor &input, double p, bool train) {
    if (!train || p == 0)
      return input;
    return dropUnkept(b, input, keptMask(b, input, p, wholeChannels), p);
  };
}
const Op kDropout("dropout(Tensor input, float p, bool train) -> Tensor", {}, dropout(false));
const Op kFeatureDropout("feature_dropout(Tensor input, float p, bool train) -> Tensor", {},
                         dropout(true));

Tensors dropoutWithMask(Builder &b, const Tensor &input, double p, std::optional<bool> train) {
  if (!train.value_or(true))
    return {input, full(b, input.shape(), DType::Bool, {1, true})};
  Tensor kept = keptMask(b, input, p, false);
  return {dropUnkept(b, input, kept, p), kept};
}
const Op kNativeDropout("native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
                        {}, dropoutWithMask);

/// Drops to SELU's lower limit, then restores the mean and the variance.
auto alphaDropout(bool wholeChannels) {
  return [=](Builder &b, const Tensor &input, double p, bool train) {
    if (!train || p == 0)
      return input;
    require(isFloating(input.dtype()), "input is ", input.dtype(), " in training mode");
    constexpr double kLimit = 1.7580993408473766;
    double scale = p == 1 ? 0 : 1 / std::sqrt((kLimit * kLimit * p + 1) * (1 - p));
    return pointwise(
        b, {input, keptMask(b, input, p, wholeChannels)}, input.dtype(), input.dtype(),
        [&](const Scalars &x) { return (x[0] * x[1] + (x[1] - 1 + p) * kLimit) * scale; });
  };
}
const Op kAlphaDropout("alpha_dropout(Tensor input, float p, bool train) -> Tensor", {},
                       alphaDropout(false));
const Op kFeatureAlphaDropout("feature_alpha_dropout(Tensor input, float p, bool train) -> Tensor",
                              {}, alphaDropout(true));

Tensor randomLeakyRelu(Builder &b, const Tensor &self, double lower, double upper, bool training) {
  return b.map(self.shape(), self.dtype(), [&](const Index &at) {
    Scalar x = self(at);
    Scalar slope =
        training ? RandomStream(b, self.shape()).uniform(at, x.type()) * (upper - lower) + lower
                 : Scalar::real((lower + upper) / 2, x.type());
    return select(isLess(0, x), x, x * slope);
  });
}
const Op kRandomLeakyRelu("rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, "
                          "bool training=False, Generator? generator=None) -> Tensor",
                          {dtypes("self", kFloats)}, randomLeakyRelu);

} // namespace
} // namespace pumice::ops
