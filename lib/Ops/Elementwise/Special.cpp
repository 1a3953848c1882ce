// The gamma function's relatives, the inverse error function, and Bessel functions.
#include "Common/Lowering.h"
#include "Elementwise/Families.h"

#include <numbers>

namespace pumice::ops {
namespace {

using std::numbers::pi;

/// The asymptotic series below are accurate to double precision from here on.
constexpr int kSeriesStart = 12;

/// With the highest power's coefficient first.
Scalar polynomial(Scalar x, std::initializer_list<double> coefficients) {
  Scalar sum = Scalar::real(*coefficients.begin(), x.type());
  for (double coefficient : std::span(coefficients).subspan(1))
    sum = sum * x + coefficient;
  return sum;
}

/// The distance from the nearest integer, times pi: an exact range reduction.
Scalar turnsFromInteger(Scalar x) { return (x - round(x)) * pi; }

/// Stirling's series at x + 12, brought back by the recurrence, and reflected for x < 0.
const Op kLgamma = realUnary({"lgamma", "special_gammaln"}, [](Scalar x) {
  Scalar positive = select(isLess(x, 0), 1 - x, x);
  Scalar isSmall = isLess(positive, kSeriesStart);
  Scalar rising = positive;
  for (int step = 1; step < kSeriesStart; ++step)
    rising = rising * (positive + step);
  Scalar z = select(isSmall, positive + kSeriesStart, positive);
  Scalar tail = polynomial(1 / (z * z), {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680, 1.0 / 1260,
                                         -1.0 / 360, 1.0 / 12}) /
                z;
  Scalar value =
      (z - 0.5) * (log(z) - 1) + 0.4189385332046727 + tail - select(isSmall, log(rising), 0);
  value = select(isEqual(positive, 1) | isEqual(positive, 2), 0, value);
  value = select(isLess(x, 0), log(pi / abs(sin(turnsFromInteger(x)))) - value, value);
  return select(isInfinite(x), infinityLike(x), value);
});

const Op kDigamma = realUnary({"digamma", "special_digamma", "special_psi"}, [](Scalar x) {
  Scalar positive = select(isLess(x, 0), 1 - x, x);
  Scalar z = positive + kSeriesStart;
  Scalar tail = polynomial(1 / (z * z), {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252,
                                         -1.0 / 120, 1.0 / 12}) /
                (z * z);
  Scalar value = log(z) - 0.5 / z - tail;
  for (int step = kSeriesStart - 1; step > 0; --step)
    value = value - 1 / (positive + step);
  value = value - 1 / positive;
  Scalar reflected =
      select(isEqual(x, round(x)), nanLike(x), value - pi / tan(turnsFromInteger(x)));
  return select(isLess(x, 0), reflected, value);
});

/// The y >= 0 with erf(y) = `share` and erfc(y) = `rest`. A closed form comes within a few parts in
/// a thousand, and each of Halley's steps triples the digits.
Scalar inverseErrorFunction(Scalar share, Scalar rest) {
  constexpr double kShape = 0.147;
  Scalar isCentral = isLess(share, 0.5);
  Scalar logarithm = select(isCentral, log1p(-share * share), log(rest * (2 - rest)));
  Scalar middle = 2 / (pi * kShape) + logarithm * 0.5;
  Scalar y = sqrt(max(sqrt(middle * middle - logarithm / kShape) - middle, 0));
  for (int step = 0; step < 3; ++step) {
    Scalar excess = select(isCentral, erf(y) - share, rest - erfc(y));
    y = y - excess / (2 * std::numbers::inv_sqrtpi * exp(-y * y) + y * excess);
  }
  return select(isEqual(rest, 0), infinityLike(y), y);
}
const Op kErfinv = realUnary({"erfinv", "special_erfinv"}, [](Scalar x) {
  return copySign(inverseErrorFunction(abs(x), 1 - abs(x)), x);
});
const Op kNdtri = realUnary({"special_ndtri"}, [](Scalar p) {
  Scalar root = inverseErrorFunction(abs(2 * p - 1), 2 * min(p, 1 - p));
  return copySign(root * std::numbers::sqrt2, p - 0.5);
});

/// exp(-|x|) times the modified Bessel function of order 0 or 1: the power series, then Hankel's.
Scalar scaledBessel(Scalar x, int order) {
  bool isDouble = x.type() == DType::F64;
  Scalar size = abs(x);
  Scalar near = Scalar::real(1, x.type());
  for (int k = isDouble ? 40 : 18; k > 0; --k)
    near = 1 + near * (size * size) * (0.25 / (k * (k + order)));
  Scalar far = Scalar::real(1, x.type());
  for (int k = isDouble ? 24 : 10; k > 0; --k)
    far = 1 + far / size * (((2 * k - 1) * (2 * k - 1) - 4.0 * order) / (8 * k));
  near = near * exp(-size) * powerOf(size * 0.5, order);
  Scalar value = select(isLess(size, isDouble ? 20 : 9), near, far * rsqrt(2 * pi * size));
  return order == 0 ? value : copySign(value, x);
}
const Op kI0e = realUnary({"special_i0e"}, [](Scalar x) { return scaledBessel(x, 0); });
const Op kI1e = realUnary({"special_i1e"}, [](Scalar x) { return scaledBessel(x, 1); });
const Op kI0 =
    realUnary({"i0", "special_i0"}, [](Scalar x) { return scaledBessel(x, 0) * exp(abs(x)); });
const Op kI1 = realUnary({"special_i1"}, [](Scalar x) { return scaledBessel(x, 1) * exp(abs(x)); });

} // namespace
} // namespace pumice::ops
