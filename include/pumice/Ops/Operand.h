// What lowerings take and give.
#pragma once

#include "pumice/IR/Builder.h"

namespace pumice::ops {

using Ints = std::vector<int64_t>;
using Tensors = std::vector<Tensor>;
using MaybeTensor = std::optional<Tensor>;

/// A Python number, which may differ from call to call.
struct Number {
  Expr value;
  bool isBool = false;

  /// The dtype of a tensor made from it: bool, i64 or f32.
  DType dtype() const;
  /// Converted to the compute type of `dtype`, without rounding to half precision.
  Scalar as(DType dtype) const;
  /// Its value, if that is the same at every call.
  std::optional<double> constant() const;
};

/// An argument that is a tensor in one node and a Python number in another.
class Operand {
public:
  Operand(const Tensor &tensor) : tensor_(tensor) {}
  Operand(Number number) : number_(number) {}

  const MaybeTensor &tensor() const { return tensor_; }
  /// Nothing for a tensor.
  std::optional<Number> number() const;
  DType dtype() const { return tensor_ ? tensor_->dtype() : number_.dtype(); }
  Shape shape() const { return tensor_ ? tensor_->shape() : Shape(); }
  /// The element at `at` once this is broadcast to `shape`, converted to `dtype`.
  Scalar operator()(const Index &at, const Shape &shape, DType dtype) const;

private:
  MaybeTensor tensor_;
  Number number_;
};

/// What a lowering gives: nothing, a number, or tensors. Tuples and lists are both flat.
struct Results {
  Results() = default;
  Results(const Tensor &tensor) : tensors{tensor} {}
  Results(Tensors tensors) : tensors(std::move(tensors)) {}
  Results(Number number) : number(number) {}

  Tensors tensors;
  std::optional<Number> number;
};

} // namespace pumice::ops
