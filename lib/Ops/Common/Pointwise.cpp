#include "Common/Pointwise.h"

#include "Common/Shapes.h"

#include <algorithm>
#include <array>

namespace pumice::ops {
namespace {

int categoryOf(DType dtype) { return isFloating(dtype) ? 2 : static_cast<int>(isInteger(dtype)); }

Scalar signsDiffer(Scalar remainder, Scalar divisor) {
  return ~isEqual(remainder, 0) & (isLess(remainder, 0) ^ isLess(divisor, 0));
}

} // namespace

DType Number::dtype() const {
  if (isBool)
    return DType::Bool;
  return value.isReal() ? DType::F32 : DType::I64;
}

Scalar Number::as(DType dtype) const { return Scalar::of(value, dtype); }

std::optional<double> Number::constant() const {
  if (std::optional<int64_t> integer = value.constant())
    return static_cast<double>(*integer);
  return value.realConstant();
}

std::optional<Number> Operand::number() const {
  return tensor_ ? std::nullopt : std::optional(number_);
}

Scalar Operand::operator()(const Index &at, const Shape &shape, DType dtype) const {
  if (!tensor_)
    return cast(number_.as(dtype), dtype);
  Scalar element = (*tensor_)(broadcastIndex(at, tensor_->shape(), shape));
  return tensor_->dtype() == dtype ? element : cast(element, dtype);
}

DType promoteTypes(DType first, DType second) {
  auto [lower, higher] = std::minmax(first, second);
  if (lower == DType::U8 && higher == DType::I8)
    return DType::I16;
  return lower == DType::F16 && higher == DType::BF16 ? DType::F32 : higher;
}

DType resultType(const Operands &operands) {
  // Tensors with dimensions, tensors without, and numbers.
  std::array<std::optional<DType>, 3> tiers;
  for (const Operand &operand : operands) {
    size_t tier = operand.tensor() ? static_cast<size_t>(operand.shape().empty()) : 2;
    tiers[tier] = promoteTypes(tiers[tier].value_or(DType::Bool), operand.dtype());
  }
  DType result = DType::Bool;
  for (std::optional<DType> tier : tiers)
    if (tier && categoryOf(*tier) > categoryOf(result))
      result = *tier;
  return result;
}

Operand withoutFloat64(Builder &b, const Operand &operand, DType dtype) {
  return operand.dtype() == DType::F64 ? toTensor(b, operand, dtype) : operand;
}

Tensor pointwise(Builder &b, const Operands &operands, DType operandType, DType result,
                 const std::function<Scalar(const Scalars &)> &element) {
  Shape shape;
  Operands sources;
  for (const Operand &operand : operands) {
    shape = broadcastShapes(b, shape, operand.shape());
    sources.push_back(withoutFloat64(b, operand, operandType));
  }
  return b.map(shape, result, [&](const Index &at) {
    Scalars elements;
    for (const Operand &source : sources)
      elements.push_back(source(at, shape, operandType));
    return element(elements);
  });
}

Tensor combined(Builder &b, ScalarOp function, const Operand &first, const Operand &second) {
  DType dtype = resultType({first, second});
  return pointwise(b, {first, second}, dtype, dtype,
                   [=](const Scalars &x) { return binary(function, x[0], x[1]); });
}

Tensor mapElements(Builder &b, const Tensor &self, DType dtype,
                   const std::function<Scalar(Scalar)> &element) {
  return b.map(self.shape(), dtype,
               [&](const Index &at) { return element(Operand(self)(at, self.shape(), dtype)); });
}

Tensor convert(Builder &b, const Tensor &self, DType dtype) {
  return self.dtype() == dtype ? self : b.map(self.shape(), dtype, self);
}

Tensor full(Builder &b, const Shape &shape, DType dtype, Number value) {
  for (Expr size : shape)
    b.guard(isAtMost(0, size), "a size must not be negative");
  return b.map(shape, dtype, [&](const Index &) { return value.as(dtype); });
}

Tensor toTensor(Builder &b, const Operand &operand, DType dtype) {
  if (const MaybeTensor &tensor = operand.tensor())
    return convert(b, *tensor, dtype);
  return full(b, {}, dtype, operand.number().value_or(Number()));
}

Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }

Scalar floorDivide(Scalar dividend, Scalar divisor) {
  Scalar remainder = dividend % divisor;
  Scalar quotient = dividend / divisor;
  if (!isFloating(dividend.type()))
    return select(signsDiffer(remainder, divisor), quotient - 1, quotient);
  // With the remainder taken away, the quotient is an integer but for rounding.
  Scalar whole = round((dividend - remainder) / divisor);
  whole = select(signsDiffer(remainder, divisor), whole - 1, whole);
  return select(isEqual(divisor, 0), quotient,
                select(isEqual(whole, 0), copySign(0, quotient), whole));
}

Scalar floorRemainder(Scalar dividend, Scalar divisor) {
  Scalar remainder = dividend % divisor;
  return select(signsDiffer(remainder, divisor), remainder + divisor, remainder);
}

Scalar isInfinite(Scalar x) { return isEqual(abs(x), infinityLike(x)); }

Scalar infinityLike(Scalar x) {
  return Scalar::real(std::numeric_limits<double>::infinity(), x.type());
}

} // namespace pumice::ops
