#include "Writer/Value.h"

#include "Writer/Writer.h"

namespace pumice::onnx {

DType Value::dtype() const {
  expect(!data_->items, "it is given a sequence where it needs a tensor");
  return data_->dtype;
}

const Shape &Value::shape() const {
  dtype();
  return data_->shape;
}

int64_t Value::wrap(int64_t axis) const {
  auto count = static_cast<int64_t>(rank());
  expect(-count <= axis && axis < count, "axis ", axis, " is out of range for rank ", count);
  return axis < 0 ? axis + count : axis;
}

Expr Value::size(int64_t axis) const { return shape()[wrap(axis)]; }

std::optional<Expr> Value::only() const {
  if (data_->elements && data_->elements->size() == 1)
    return data_->elements->front();
  return std::nullopt;
}

std::optional<double> Arg::constant() const {
  std::optional<Expr> value = tensor ? tensor->only() : std::nullopt;
  if (number)
    value = number->value;
  return value ? toReal(*value).realConstant() : std::nullopt;
}

} // namespace pumice::onnx
