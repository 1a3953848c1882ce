// Activation functions.
#include "Common/Lowering.h"
#include "Elementwise/Families.h"

#include <numbers>

namespace pumice::ops {
namespace {

Scalar limitedTo(Scalar x, double lower, double upper) { return min(max(x, lower), upper); }

const Op kRelu = closedUnary({"relu"}, kNumbers, [](Scalar x) { return max(x, 0); });
const Op kRelu6 = closedUnary({"relu6"}, kNumbers, [](Scalar x) { return limitedTo(x, 0, 6); });
const Op kSigmoid = realUnary({"sigmoid", "special_expit"}, sigmoid);
const Op kSilu = closedUnary({"silu"}, kFloats, [](Scalar x) { return x / (1 + exp(-x)); });
const Op kMish = closedUnary({"mish"}, kFloats, [](Scalar x) { return x * tanh(softplus(x)); });
const Op kLogSigmoid =
    closedUnary({"log_sigmoid"}, kFloats, [](Scalar x) { return -softplus(-x); });
const Op kHardSigmoid =
    closedUnary({"hardsigmoid"}, kFloats, [](Scalar x) { return limitedTo(x + 3, 0, 6) / 6; });
const Op kHardSwish =
    closedUnary({"hardswish"}, kFloats, [](Scalar x) { return x * limitedTo(x + 3, 0, 6) / 6; });

Tensor gelu(Builder &b, const Tensor &self, const std::string &approximate) {
  using std::numbers::sqrt2;
  require(approximate == "none" || approximate == "tanh", "approximate is '", approximate, "'");
  return mapElements(b, self, self.dtype(), [&](Scalar x) {
    if (approximate == "none")
      return x * 0.5 * (1 + erf(x * (1 / sqrt2)));
    return x * 0.5 * (1 + tanh((x + x * x * x * 0.044715) * (sqrt2 * std::numbers::inv_sqrtpi)));
  });
}
const Op kGelu("gelu(Tensor self, *, str approximate=\"none\") -> Tensor",
               {dtypes("self", kFloats)}, gelu);

/// A function of an element and a number, which may be symbolic.
Op withParameter(std::string_view schema, BinaryFunction function) {
  return {schema, {dtypes("self", kFloats)}, [=](Builder &b, const Tensor &self, Number parameter) {
            return mapElements(b, self, self.dtype(),
                               [&](Scalar x) { return function(x, parameter.as(x.type())); });
          }};
}
Scalar leaky(Scalar x, Scalar slope) { return select(isLess(0, x), x, x * slope); }
const Op kLeakyRelu =
    withParameter("leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor", leaky);
const Op kCelu =
    withParameter("celu(Tensor self, Scalar alpha=1.0) -> Tensor", [](Scalar x, Scalar alpha) {
      return select(isLess(0, x), x, expm1(x / alpha) * alpha);
    });
const Op kHardShrink =
    withParameter("hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor",
                  [](Scalar x, Scalar limit) { return select(isAtMost(abs(x), limit), 0, x); });
const Op kSoftShrink = withParameter(
    "softshrink(Tensor self, Scalar lambd=0.5) -> Tensor", [](Scalar x, Scalar limit) {
      return select(isAtMost(abs(x), limit), 0, x - copySign(limit, x));
    });

Op withParameters(std::string_view schema, DTypeSet allowed,
                  Scalar (*function)(Scalar, Scalar, Scalar)) {
  return {schema,
          {dtypes("self", allowed)},
          [=](Builder &b, const Tensor &self, Number first, Number second) {
            return mapElements(b, self, self.dtype(), [&](Scalar x) {
              auto parameter = [&](Number number) {
                Scalar wide = number.as(x.type());
                return isFloating(self.dtype()) ? wide : cast(wide, self.dtype());
              };
              return function(x, parameter(first), parameter(second));
            });
          }};
}
const Op kHardTanh =
    withParameters("hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor", kNumbers,
                   [](Scalar x, Scalar lower, Scalar upper) { return min(max(x, lower), upper); });
const Op kThreshold = withParameters(
    "threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor", kNumbers,
    [](Scalar x, Scalar limit, Scalar value) { return select(isAtMost(x, limit), value, x); });
const Op kSoftplus =
    withParameters("softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor", kFloats,
                   [](Scalar x, Scalar beta, Scalar limit) {
                     return select(isLess(limit, x * beta), x, log1p(exp(x * beta)) / beta);
                   });

Tensor elu(Builder &b, const Tensor &self, Number alpha, Number scale, Number inputScale) {
  return mapElements(b, self, self.dtype(), [&](Scalar x) {
    Scalar negative = expm1(x * inputScale.as(x.type())) * alpha.as(x.type());
    return select(isLess(0, x), x, negative) * scale.as(x.type());
  });
}
const Op kElu("elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor",
              {dtypes("self", kFloats)}, elu);
const Op
    kSelu(unarySchemas({"selu"}), {dtypes("self", kFloats)}, [](Builder &b, const Tensor &self) {
      return elu(b, self, {Expr::real(1.6732632423543772)}, {Expr::real(1.0507009873554805)}, {1});
    });

Tensor leakyPerElement(Builder &b, const Tensor &self, const Tensor &slopes) {
  return pointwise(b, {self, slopes}, self.dtype(), self.dtype(),
                   [](const Scalars &x) { return leaky(x[0], x[1]); });
}
const Op kPreluKernel("_prelu_kernel(Tensor self, Tensor weight) -> Tensor",
                      {dtypes("self", kFloats)}, leakyPerElement);
const Op kPrelu("prelu(Tensor self, Tensor weight) -> Tensor",
                {dtypes("self", kFloats), ranks("weight", 0, 1)},
                [](Builder &b, const Tensor &self, const Tensor &weight) {
                  Shape perChannel(self.rank(), 1);
                  if (self.rank() > 1)
                    perChannel[1] = weight.numel();
                  return leakyPerElement(b, self, reshape(b, weight, perChannel));
                });

Tensor gatedLinear(Builder &b, const Tensor &self, int64_t dim) {
  size_t axis = wrapAxis(dim, self.rank());
  Expr half = floorDiv(self.size(axis), 2);
  b.guard(isEqual(mod(self.size(axis), 2), 0), "the halved size must be even");
  return b.map(replaced(self.shape(), axis, half), self.dtype(), [&](const Index &at) {
    return self(at) * sigmoid(self(replaced(at, axis, at[axis] + half)));
  });
}
const Op kGlu("glu(Tensor self, int dim=-1) -> Tensor", {dtypes("self", kFloats), ranks("self", 1)},
              gatedLinear);

} // namespace
} // namespace pumice::ops
