// Arithmetic on complex tensors, which the importer has split into their real and imaginary parts.
#include "Spectral/Complex.h"

#include "Spatial/Padding.h"

namespace pumice::ops {

Tensors mapComplex(Builder &b, const std::vector<Operands> &operands, DType dtype,
                   const std::function<Complex(const std::vector<Complex> &)> &element) {
  Operands parts;
  for (const Operands &operand : operands) {
    parts.push_back(operand.at(0));
    parts.push_back(operand.size() > 1 ? operand[1] : Number());
  }
  auto part = [&](Scalar Complex::*which) {
    return pointwise(b, parts, dtype, dtype, [&](const Scalars &x) {
      std::vector<Complex> values;
      for (size_t first = 0; first < x.size(); first += 2)
        values.push_back({x[first], x[first + 1]});
      return element(values).*which;
    });
  };
  return {part(&Complex::real), part(&Complex::imaginary)};
}

DType partType(const Operands &first, const Operands &second) {
  return floatingType(resultType({first.at(0), second.at(0)}));
}

Complex operator*(const Complex &a, const Complex &b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

/// The divisor is scaled to about 1 first, so that its square stays in range.
Complex operator/(const Complex &a, const Complex &b) {
  Scalar size = max(abs(b.real), abs(b.imaginary));
  Scalar c = select(isEqual(size, 0), 1, b.real / size);
  Scalar d = select(isEqual(size, 0), 0, b.imaginary / size);
  Scalar divisor = (c * c + d * d) * size;
  return {(a.real * c + a.imaginary * d) / divisor, (a.imaginary * c - a.real * d) / divisor};
}

Scalar magnitudeOf(const Complex &z) {
  Scalar larger = max(abs(z.real), abs(z.imaginary));
  Scalar ratio = min(abs(z.real), abs(z.imaginary)) / larger;
  return select(isEqual(larger, 0) | isInfinite(larger), larger, larger * sqrt(1 + ratio * ratio));
}

namespace {

std::vector<std::string> complexSchemas(std::string_view name, std::string_view rest = "") {
  return {concat("complex::", name, ".Tensor(Tensor[] self, Tensor[] other", rest,
                 ") -> (Tensor, Tensor)"),
          concat("complex::", name, ".Scalar(Tensor[] self, Scalar[] other", rest,
                 ") -> (Tensor, Tensor)")};
}

auto sumWithSign(int sign) {
  return [=](Builder &b, const Operands &self, const Operands &other, Number alpha) {
    DType dtype = partType(self, other);
    Scalar factor = alpha.as(dtype) * sign;
    return mapComplex(b, {self, other}, dtype, [&](const std::vector<Complex> &z) {
      return Complex{z[0].real + z[1].real * factor, z[0].imaginary + z[1].imaginary * factor};
    });
  };
}
const Op kComplexAdd(complexSchemas("add", ", Scalar alpha=1"), {}, sumWithSign(1));
const Op kComplexSub(complexSchemas("sub", ", Scalar alpha=1"), {}, sumWithSign(-1));
const Op kComplexReversedSub(complexSchemas("rsub", ", Scalar alpha=1"), {},
                             [](Builder &b, const Operands &self, const Operands &other,
                                Number alpha) { return sumWithSign(-1)(b, other, self, alpha); });

const Op kComplexMul(complexSchemas("mul"), {},
                     [](Builder &b, const Operands &self, const Operands &other) {
                       return mapComplex(b, {self, other}, partType(self, other),
                                         [](const std::vector<Complex> &z) { return z[0] * z[1]; });
                     });
const Op kComplexDiv(complexSchemas("div"), {},
                     [](Builder &b, const Operands &self, const Operands &other) {
                       return mapComplex(b, {self, other}, partType(self, other),
                                         [](const std::vector<Complex> &z) { return z[0] / z[1]; });
                     });

const Op kComplexWhere(
    "complex::where.self(Tensor condition, Tensor[] self, Tensor[] other) -> (Tensor, Tensor)",
    {dtypes("condition", {DType::Bool})},
    [](Builder &b, const Tensor &condition, const Operands &self, const Operands &other) {
      return mapComplex(b, {{condition}, self, other}, partType(self, other),
                        [](const std::vector<Complex> &z) {
                          Scalar isFalse = isEqual(z[0].real, 0);
                          return Complex{select(isFalse, z[2].real, z[1].real),
                                         select(isFalse, z[2].imaginary, z[1].imaginary)};
                        });
    });

Tensors polar(Builder &b, const Tensor &magnitude, const Tensor &angle) {
  return mapComplex(b, {{magnitude, angle}}, angle.dtype(), [](const std::vector<Complex> &z) {
    return Complex{z[0].real * cos(z[0].imaginary), z[0].real * sin(z[0].imaginary)};
  });
}
const Op kPolar("complex::polar(Tensor abs, Tensor angle) -> (Tensor, Tensor)",
                {dtypes("abs", kFloats), dtypes("angle", kFloats)}, polar);

Tensor realFunction(Builder &b, const Tensors &self, Scalar (*function)(Scalar, Scalar)) {
  DType dtype = self.at(0).dtype();
  return pointwise(b, {self.at(0), self.at(1)}, dtype, dtype,
                   [&](const Scalars &x) { return function(x[0], x[1]); });
}
const Op
    kComplexAbs("complex::abs(Tensor[] self) -> Tensor", {}, [](Builder &b, const Tensors &self) {
      return realFunction(b, self, [](Scalar x, Scalar y) { return magnitudeOf({x, y}); });
    });
const Op kComplexAngle("complex::angle(Tensor[] self) -> Tensor", {},
                       [](Builder &b, const Tensors &self) {
                         return realFunction(b, self,
                                             [](Scalar x, Scalar y) { return atan2(y, x); });
                       });

Tensors conjugated(Builder &b, const Tensors &self) {
  return {self.at(0), mapElements(b, self.at(1), self.at(1).dtype(), [](Scalar y) { return -y; })};
}
const Op kConjugateView(spell({"complex::conj", "complex::_conj"},
                              {"(Tensor[] self) -> (Tensor, Tensor)"}),
                        {.view = ViewKind::Conjugate}, {}, conjugated);
const Op kConjugate(spell({"complex::conj_physical", "complex::_conj_physical"},
                          {"(Tensor[] self) -> (Tensor, Tensor)"}),
                    {}, conjugated);

const Op kComplexPad(
    "complex::constant_pad_nd(Tensor[] self, SymInt[] pad, Scalar[] value=0) -> (Tensor, Tensor)",
    {}, [](Builder &b, const Tensors &self, const Shape &amounts, std::vector<Number> value) {
      value.resize(2);
      return Tensors{pad(b, self.at(0), amounts, "constant", value[0]),
                     pad(b, self.at(1), amounts, "constant", value[1])};
    });

const Op kRealPart("complex::real(Tensor[] self) -> Tensor", {.view = ViewKind::Part}, {},
                   [](Builder &, const Tensors &self) { return self.at(0); });
const Op kImaginaryPart("complex::imag(Tensor[] self) -> Tensor", {.view = ViewKind::Part}, {},
                        [](Builder &, const Tensors &self) { return self.at(1); });
const Op kFromParts("complex::complex(Tensor real, Tensor imag) -> (Tensor, Tensor)",
                    {dtypes("real", kFloats)},
                    [](Builder &b, const Tensor &real, const Tensor &imaginary) {
                      return mapComplex(b, {{real, imaginary}}, real.dtype(),
                                        [](const std::vector<Complex> &z) { return z[0]; });
                    });
const Op kViewAsReal("complex::view_as_real(Tensor[] self) -> Tensor", {.view = ViewKind::Pairs},
                     {}, [](Builder &b, const Tensors &self) { return stack(b, self, -1); });
const Op kViewAsComplex("complex::view_as_complex(Tensor self) -> (Tensor, Tensor)",
                        {.view = ViewKind::Pairs}, {dtypes("self", kFloats), ranks("self", 1)},
                        [](Builder &b, const Tensor &self) {
                          sameSize(b, self.shape().back(), 2);
                          return Tensors{selectAt(b, self, -1, 0), selectAt(b, self, -1, 1)};
                        });

/// From a real tensor to a complex one, between two complex dtypes, or to the real part.
Tensors convertComplex(Builder &b, const Operands &self, const Recorded &recorded) {
  DType dtype = recorded.dtypes.at(0);
  require(isFloating(dtype), "it converts a complex tensor to ", dtype);
  return mapComplex(b, {self}, dtype, [](const std::vector<Complex> &z) { return z[0]; });
}
const Op kConvertComplex(
    {"complex::_to_copy(Tensor[] self, *, ScalarType? dtype=None, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None, bool non_blocking=False, "
     "MemoryFormat? memory_format=None) -> (Tensor, Tensor)",
     "complex::to.dtype(Tensor[] self, ScalarType dtype, bool non_blocking=False, bool copy=False, "
     "MemoryFormat? memory_format=None) -> (Tensor, Tensor)"},
    {},
    [](Builder &b, const Operands &self, const Argument &, const Argument &, const Argument &,
       const Argument &, const Argument &, const Argument &,
       const Recorded &recorded) { return convertComplex(b, self, recorded); });

} // namespace
} // namespace pumice::ops
