// PyTorch's type promotion, and maps over broadcast operands.
#pragma once

#include "pumice/Ops/Operand.h"

namespace pumice::ops {

using Operands = std::vector<Operand>;
using Scalars = std::vector<Scalar>;

/// torch.promote_types.
DType promoteTypes(DType first, DType second);
/// torch.result_type: within a category, tensors outrank 0-d tensors, which outrank numbers.
DType resultType(const Operands &operands);
/// What a function with real results gives for `dtype`.
constexpr DType floatingType(DType dtype) { return isFloating(dtype) ? dtype : DType::F32; }
/// What a sum or a product gives for `dtype`.
constexpr DType sumType(DType dtype) { return isFloating(dtype) ? dtype : DType::I64; }

/// Converts an f64 tensor to `dtype` in a map of its own. If it is a constant, that map folds, and
/// its consumer can stay on the GPU.
Operand withoutFloat64(Builder &b, const Operand &operand, DType dtype);
/// Broadcasts the operands, converts their elements to `operandType`, and maps them to `result`.
Tensor pointwise(Builder &b, const Operands &operands, DType operandType, DType result,
                 const std::function<Scalar(const Scalars &)> &element);
/// One step of a composite operator, in the operands' promoted type, so that integers wrap.
Tensor combined(Builder &b, ScalarOp function, const Operand &first, const Operand &second);
/// Maps each element of `self`, converted to `dtype`, to another of that dtype.
Tensor mapElements(Builder &b, const Tensor &self, DType dtype,
                   const std::function<Scalar(Scalar)> &element);
Tensor convert(Builder &b, const Tensor &self, DType dtype);
Tensor full(Builder &b, const Shape &shape, DType dtype, Number value);
/// A number becomes a 0-d tensor of `dtype`; a tensor is converted.
Tensor toTensor(Builder &b, const Operand &operand, DType dtype);

// Scalar functions that several families need.
Scalar sigmoid(Scalar x);
/// Python's // and %, for integers and floats. They do not check for a zero divisor.
Scalar floorDivide(Scalar dividend, Scalar divisor);
Scalar floorRemainder(Scalar dividend, Scalar divisor);
Scalar isInfinite(Scalar x);
Scalar infinityLike(Scalar x);

} // namespace pumice::ops
