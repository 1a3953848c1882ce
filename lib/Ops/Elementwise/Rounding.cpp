// Signs, rounding and clamping.
#include "Common/Lowering.h"
#include "Elementwise/Families.h"

#include <cmath>

namespace pumice::ops {
namespace {

const Op kAbs = closedUnary({"abs", "absolute"}, kNumbers, abs);
const Op kNeg = closedUnary({"neg", "negative"}, kNumbers, [](Scalar x) { return -x; }, kIsLinear);
const Op kSign = closedUnary({"sign", "sgn"}, kNumbers | kBool, [](Scalar x) {
  if (x.type() == DType::Bool)
    return x;
  return cast(isLess(0, x), x.type()) - cast(isLess(x, 0), x.type());
});
const Op kCopySign =
    realBinary(overloadedSchemas({"copysign"}), [](Scalar x, Scalar y) { return copySign(x, y); });

Op roundingOp(Names names, UnaryFunction function) {
  return {unarySchemas(names), {dtypes("self", kNumbers)}, [=](Builder &b, const Tensor &self) {
            return isFloating(self.dtype()) ? mapElements(b, self, self.dtype(), function) : self;
          }};
}
const Op kFloor = roundingOp({"floor"}, floor);
const Op kCeil = roundingOp({"ceil"}, ceil);
const Op kTrunc = roundingOp({"trunc", "fix"}, trunc);
const Op kRound = roundingOp({"round"}, round);
const Op kFrac = closedUnary({"frac"}, kFloats, [](Scalar x) { return x - trunc(x); });

const Op kRoundDecimals({"round.decimals(Tensor self, *, int decimals) -> Tensor",
                         "special_round(Tensor self, *, int decimals=0) -> Tensor"},
                        {dtypes("self", kFloats)},
                        [](Builder &b, const Tensor &self, double decimals) {
                          double scale = std::pow(10.0, std::abs(decimals));
                          return mapElements(b, self, self.dtype(), [&](Scalar x) {
                            return decimals < 0 ? round(x / scale) * scale
                                                : round(x * scale) / scale;
                          });
                        });

const Op kMaximum = closedBinary(binarySchemas({"maximum", "max.other"}), kNumbers | kBool,
                                 [](Scalar x, Scalar y) { return max(x, y); });
const Op kMinimum = closedBinary(binarySchemas({"minimum", "min.other"}), kNumbers | kBool,
                                 [](Scalar x, Scalar y) { return min(x, y); });
const Op kFmax = closedBinary(binarySchemas({"fmax"}), kNumbers | kBool, [](Scalar x, Scalar y) {
  return max(select(isNan(x), y, x), select(isNan(y), x, y));
});
const Op kFmin = closedBinary(binarySchemas({"fmin"}), kNumbers | kBool, [](Scalar x, Scalar y) {
  return min(select(isNan(x), y, x), select(isNan(y), x, y));
});

using Bound = std::optional<Operand>;

/// PyTorch refuses a number that an integer type cannot hold, but wraps a negative one into a byte.
void guardFits(Builder &b, Number number, DType dtype) {
  if (isFloating(dtype) || dtype == DType::Bool || dtype == DType::I64)
    return;
  int64_t highest = identityOf(Combine::Min, dtype)->bits;
  int64_t lowest = dtype == DType::U8 ? -highest : -highest - 1;
  b.guard(both(isAtMost(lowest, number.value), isAtMost(number.value, highest)),
          concat("the bound ", number.value, " must fit in ", dtype));
}

Tensor clamp(Builder &b, const Tensor &self, const Bound &lower, const Bound &upper) {
  Operands operands{self};
  for (const Bound &bound : {lower, upper})
    if (bound)
      operands.push_back(*bound);
  DType dtype = resultType(operands);
  for (const Operand &operand : operands)
    if (std::optional<Number> number = operand.number())
      guardFits(b, *number, dtype);
  return pointwise(b, operands, isFloating(dtype) ? computeType(dtype) : dtype, dtype,
                   [&](const Scalars &x) {
                     Scalar raised = lower ? max(x[0], x[1]) : x[0];
                     return upper ? min(raised, x.back()) : raised;
                   });
}
const Op kClamp(spell({"clamp", "clip"},
                      {"(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
                       ".Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor"}),
                {}, clamp);
const Op kClampMin({"clamp_min(Tensor self, Scalar min) -> Tensor",
                    "clamp_min.Tensor(Tensor self, Tensor min) -> Tensor"},
                   {}, [](Builder &b, const Tensor &self, const Operand &lower) {
                     return clamp(b, self, lower, {});
                   });
const Op kClampMax({"clamp_max(Tensor self, Scalar max) -> Tensor",
                    "clamp_max.Tensor(Tensor self, Tensor max) -> Tensor"},
                   {}, [](Builder &b, const Tensor &self, const Operand &upper) {
                     return clamp(b, self, {}, upper);
                   });

double largestFinite(DType dtype) {
  if (dtype == DType::F16 || dtype == DType::BF16)
    return dtype == DType::F16 ? 0x1.ffcp15 : 0x1.fep127;
  return dtype == DType::F32 ? std::numeric_limits<float>::max()
                             : std::numeric_limits<double>::max();
}

Tensor nanToNumber(Builder &b, const Tensor &self, std::optional<Number> nan,
                   std::optional<Number> positive, std::optional<Number> negative) {
  DType dtype = self.dtype();
  if (!isFloating(dtype))
    return self;
  Number largest{Expr::real(largestFinite(dtype))};
  return mapElements(b, self, dtype, [&](Scalar x) {
    Scalar limit = select(isLess(0, x), positive.value_or(largest).as(dtype),
                          negative ? negative->as(dtype) : -largest.as(dtype));
    return select(isNan(x), nan.value_or(Number()).as(dtype), select(isInfinite(x), limit, x));
  });
}
const Op kNanToNum(
    "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
    {}, nanToNumber);

} // namespace
} // namespace pumice::ops
