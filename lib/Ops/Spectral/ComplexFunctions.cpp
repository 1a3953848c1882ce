// Elementary functions of complex tensors, and tests of them.
#include "Spectral/Complex.h"

namespace pumice::ops {
namespace {

Complex oneLike(const Complex &z) {
  return {Scalar::real(1, z.real.type()), Scalar::real(0, z.real.type())};
}

Complex complexLog(const Complex &z) { return {log(magnitudeOf(z)), atan2(z.imaginary, z.real)}; }

Complex complexExp(const Complex &z) {
  return {exp(z.real) * cos(z.imaginary), exp(z.real) * sin(z.imaginary)};
}

/// The larger part comes first, and the other from it, so that nothing cancels.
Complex complexRoot(const Complex &z) {
  Scalar larger = sqrt(magnitudeOf(z) * 0.5 + abs(z.real) * 0.5);
  Scalar smaller = select(isEqual(larger, 0), 0, abs(z.imaginary) / (2 * larger));
  Scalar isLeft = isLess(z.real, 0);
  return {select(isLeft, smaller, larger), copySign(select(isLeft, larger, smaller), z.imaginary)};
}

Scalar hyperbolicSine(Scalar x) { return (expm1(x) - expm1(-x)) * 0.5; }
Scalar hyperbolicCosine(Scalar x) { return (exp(x) + exp(-x)) * 0.5; }

Complex complexTanh(const Complex &z) {
  Scalar t = tanh(z.real), s = sin(z.imaginary), c = cos(z.imaginary);
  return Complex{t * c, s} / Complex{c, t * s};
}

Op complexFunction(std::string_view name, Complex (*function)(const Complex &)) {
  return {concat("complex::", name, "(Tensor[] self) -> (Tensor, Tensor)"),
          {},
          [=](Builder &b, const Operands &self) {
            return mapComplex(b, {self}, partType(self, self),
                              [=](const std::vector<Complex> &z) { return function(z[0]); });
          }};
}
const Op kComplexExp = complexFunction("exp", complexExp);
const Op kComplexLog = complexFunction("log", complexLog);
const Op kComplexRoot = complexFunction("sqrt", complexRoot);
const Op kComplexTanh = complexFunction("tanh", complexTanh);
const Op kComplexSquare = complexFunction("square", [](const Complex &z) { return z * z; });
const Op kComplexReciprocal =
    complexFunction("reciprocal", [](const Complex &z) { return oneLike(z) / z; });
const Op kComplexSine = complexFunction("sin", [](const Complex &z) {
  return Complex{sin(z.real) * hyperbolicCosine(z.imaginary),
                 cos(z.real) * hyperbolicSine(z.imaginary)};
});
const Op kComplexCosine = complexFunction("cos", [](const Complex &z) {
  return Complex{cos(z.real) * hyperbolicCosine(z.imaginary),
                 -sin(z.real) * hyperbolicSine(z.imaginary)};
});
const Op kComplexSign = complexFunction("sgn", [](const Complex &z) {
  Scalar size = select(isEqual(magnitudeOf(z), 0), 1, magnitudeOf(z));
  return Complex{z.real / size, z.imaginary / size};
});

Tensors complexPower(Builder &b, const Operands &self, const Operands &exponent) {
  std::optional<Number> number = exponent.size() == 1 ? exponent[0].number() : std::nullopt;
  std::optional<double> fixed = number ? number->constant() : std::nullopt;
  return mapComplex(b, {self, exponent}, partType(self, exponent),
                    [=](const std::vector<Complex> &z) {
                      if (fixed == 0 || fixed == 1 || fixed == 2)
                        return fixed == 0 ? oneLike(z[0]) : fixed == 1 ? z[0] : z[0] * z[0];
                      Complex power = complexExp(z[1] * complexLog(z[0]));
                      Scalar isZero = isEqual(magnitudeOf(z[0]), 0) & isLess(0, z[1].real);
                      Scalar isOne = Scalar::boolean(number.has_value()) & isEqual(z[1].real, 0);
                      return Complex{select(isOne, 1, select(isZero, 0, power.real)),
                                     select(isOne | isZero, 0, power.imaginary)};
                    });
}
const Op kComplexPower(
    {"complex::pow.Tensor_Tensor(Tensor[] self, Tensor[] exponent) -> (Tensor, Tensor)",
     "complex::pow.Tensor_Scalar(Tensor[] self, Scalar[] exponent) -> (Tensor, Tensor)"},
    {}, complexPower);

Op complexComparison(std::string_view name, bool wantsEqual) {
  return {spell({concat("complex::", name)}, {".Tensor(Tensor[] self, Tensor[] other) -> Tensor",
                                              ".Scalar(Tensor[] self, Scalar[] other) -> Tensor"}),
          {},
          [=](Builder &b, Operands self, Operands other) {
            DType dtype = partType(self, other);
            self.resize(2, Number());
            other.resize(2, Number());
            return pointwise(b, {self[0], other[0], self[1], other[1]}, dtype, DType::Bool,
                             [=](const Scalars &x) {
                               Scalar isSame = isEqual(x[0], x[1]) & isEqual(x[2], x[3]);
                               return wantsEqual ? isSame : ~isSame;
                             });
          }};
}
const Op kComplexEqual = complexComparison("eq", true);
const Op kComplexUnequal = complexComparison("ne", false);

Op complexTest(std::string_view name, Scalar (*test)(Scalar, Scalar)) {
  return {concat("complex::", name, "(Tensor[] self) -> Tensor"),
          {},
          [=](Builder &b, const Tensors &self) {
            return pointwise(b, {self.at(0), self.at(1)}, self[0].dtype(), DType::Bool,
                             [=](const Scalars &x) { return test(x[0], x[1]); });
          }};
}
const Op kComplexIsNan =
    complexTest("isnan", [](Scalar x, Scalar y) { return isNan(x) | isNan(y); });
const Op kComplexIsInfinite =
    complexTest("isinf", [](Scalar x, Scalar y) { return isInfinite(x) | isInfinite(y); });
const Op kComplexIsFinite = complexTest("isfinite", [](Scalar x, Scalar y) {
  return ~(isNan(x) | isNan(y) | isInfinite(x) | isInfinite(y));
});

} // namespace
} // namespace pumice::ops
