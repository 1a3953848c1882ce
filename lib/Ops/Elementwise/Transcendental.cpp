// Exponentials, logarithms and trigonometry.
#include "Common/Lowering.h"
#include "Elementwise/Families.h"

#include <numbers>

namespace pumice::ops {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// Beyond this, 1 is lost beside a number's square even in double precision.
constexpr double kHuge = 1e8;

const Op kSqrt = realUnary({"sqrt"}, sqrt);
const Op kRsqrt = realUnary({"rsqrt"}, rsqrt);
const Op kReciprocal = realUnary({"reciprocal"}, [](Scalar x) { return 1 / x; });
const Op kExp = realUnary({"exp"}, exp);
const Op kExp2 = realUnary({"exp2", "special_exp2"}, [](Scalar x) { return pow(2, x); });
const Op kExpm1 = realUnary({"expm1", "special_expm1"}, expm1);
const Op kLog = realUnary({"log"}, log);
const Op kLog1p = realUnary({"log1p", "special_log1p"}, log1p);

/// Models take the floor of these, so they must be exact at whole powers of the base.
const Op kLog2 = realUnary({"log2"}, [](Scalar x) {
  int64_t fraction = (int64_t{1} << (x.type() == DType::F64 ? 52 : 23)) - 1;
  Scalar estimate = log(x) * std::numbers::log2e;
  return select(isEqual(bitcast(x) & fraction, 0), round(estimate), estimate);
});
const Op kLog10 = realUnary({"log10"}, [](Scalar x) {
  Scalar estimate = log(x) * std::numbers::log10e;
  Scalar whole = round(estimate);
  double roundoff = x.type() == DType::F64 ? 0x1p-52 : 0x1p-22;
  return select(isAtMost(abs(estimate - whole), abs(whole) * roundoff), whole, estimate);
});

const Op kSin = realUnary({"sin"}, sin);
const Op kCos = realUnary({"cos"}, cos);
const Op kTan = realUnary({"tan"}, tan);
Scalar otherLeg(Scalar x) { return sqrt((1 - x) * (1 + x)); }
const Op kAsin = realUnary({"asin", "arcsin"}, [](Scalar x) { return atan2(x, otherLeg(x)); });
const Op kAcos = realUnary({"acos", "arccos"}, [](Scalar x) { return atan2(otherLeg(x), x); });
const Op kAtan = realUnary({"atan", "arctan"}, [](Scalar x) { return atan2(x, 1); });
const Op kAtan2 =
    realBinary(binarySchemas({"atan2", "arctan2"}), [](Scalar y, Scalar x) { return atan2(y, x); });
const Op kDeg2Rad = realUnary({"deg2rad"}, [](Scalar x) { return x * (pi / 180); });
const Op kRad2Deg = realUnary({"rad2deg"}, [](Scalar x) { return x * (180 / pi); });
const Op kAngle = realUnary(
    {"angle"}, [](Scalar x) { return select(isNan(x), x, cast(isLess(x, 0), x.type()) * pi); });
const Op kSinc = realUnary({"sinc", "special_sinc"}, [](Scalar x) {
  return select(isEqual(x, 0), 1, sin(x * pi) / (x * pi));
});

/// exp(|x|) / 2, which is finite a little further than exp(|x|).
Scalar halfExponential(Scalar x) {
  Scalar root = exp(abs(x) * 0.5);
  return root * 0.5 * root;
}
const Op kTanh = realUnary({"tanh"}, tanh);
const Op kCosh =
    realUnary({"cosh"}, [](Scalar x) { return halfExponential(x) + 0.25 / halfExponential(x); });
const Op kSinh = realUnary({"sinh"}, [](Scalar x) {
  Scalar growth = expm1(abs(x));
  Scalar small = (growth + growth / (growth + 1)) * 0.5;
  return copySign(select(isLess(abs(x), 20), small, halfExponential(x)), x);
});
const Op kAsinh = realUnary({"asinh", "arcsinh"}, [](Scalar x) {
  Scalar small = log1p(abs(x) + x * x / (1 + sqrt(1 + x * x)));
  return copySign(select(isLess(abs(x), kHuge), small, log(abs(x)) + ln2), x);
});
const Op kAcosh = realUnary({"acosh", "arccosh"}, [](Scalar x) {
  Scalar small = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1));
  return select(isLess(x, kHuge), small, log(x) + ln2);
});
const Op kAtanh =
    realUnary({"atanh", "arctanh"}, [](Scalar x) { return (log1p(x) - log1p(-x)) * 0.5; });

const Op kHypot = realBinary(binarySchemas({"hypot"}), [](Scalar x, Scalar y) {
  Scalar larger = max(abs(x), abs(y));
  Scalar ratio = select(isEqual(larger, 0), 0, min(abs(x), abs(y)) / larger);
  return select(isInfinite(x) | isInfinite(y), infinityLike(x), larger * sqrt(1 + ratio * ratio));
});
const Op kLdexp =
    realBinary(binarySchemas({"ldexp.Tensor"}), [](Scalar x, Scalar y) { return x * pow(2, y); });

/// The logarithm of the sum of two powers of the base whose natural logarithm is `unit`.
Scalar logOfSum(Scalar x, Scalar y, double unit) {
  Scalar gap = select(isEqual(x, y), 0, abs(x - y));
  return max(x, y) + log1p(exp(-gap * unit)) / unit;
}
const Op kLogAddExp =
    realBinary(binarySchemas({"logaddexp"}), [](Scalar x, Scalar y) { return logOfSum(x, y, 1); });
const Op kLogAddExp2 = realBinary(binarySchemas({"logaddexp2"}),
                                  [](Scalar x, Scalar y) { return logOfSum(x, y, ln2); });

std::vector<std::string> specialBinarySchemas(std::string_view name, Names others = {}) {
  std::vector<std::string> schemas =
      spell({name}, {"(Tensor self, Tensor other) -> Tensor",
                     ".self_scalar(Scalar self, Tensor other) -> Tensor",
                     ".other_scalar(Tensor self, Scalar other) -> Tensor"});
  schemas.insert(schemas.end(), others.begin(), others.end());
  return schemas;
}
const Op kXLogY =
    realBinary(specialBinarySchemas("special_xlogy",
                                    {"xlogy.Tensor(Tensor self, Tensor other) -> Tensor",
                                     "xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor",
                                     "xlogy.Scalar_Other(Tensor self, Scalar other) -> Tensor"}),
               [](Scalar x, Scalar y) { return timesLogarithm(x, log(y), y); });
const Op kXLog1pY = realBinary(specialBinarySchemas("special_xlog1py"),
                               [](Scalar x, Scalar y) { return timesLogarithm(x, log1p(y), y); });
const Op kEntr = realUnary({"special_entr"}, [](Scalar x) {
  return select(isLess(x, 0), -infinityLike(x), timesLogarithm(-x, log(x), x));
});
const Op kLogit(spell({"logit", "special_logit"}, {"(Tensor self, float? eps=None) -> Tensor"}),
                {outputDTypes(0, kFloats)},
                [](Builder &b, const Tensor &self, std::optional<double> eps) {
                  DType dtype = floatingType(self.dtype());
                  return mapElements(b, self, dtype, [&](Scalar x) {
                    if (eps && *eps >= 0)
                      x = cast(select(isLess(x, *eps), *eps, min(x, 1 - *eps)), dtype);
                    return log(x / (1 - x));
                  });
                });

const Op kErf = realUnary({"erf", "special_erf"}, erf);
const Op kErfc = realUnary({"erfc", "special_erfc"}, erfc);
const Op kNdtr = realUnary({"special_ndtr"},
                           [](Scalar x) { return erfc(x * (-1 / std::numbers::sqrt2)) * 0.5; });

} // namespace
} // namespace pumice::ops
