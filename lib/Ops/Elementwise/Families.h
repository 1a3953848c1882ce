// The shapes of definition that most elementwise operators share.
#pragma once

#include "pumice/Ops/Definition.h"

namespace pumice::ops {

using Names = std::initializer_list<std::string_view>;
using UnaryFunction = Scalar (*)(Scalar);
using BinaryFunction = Scalar (*)(Scalar, Scalar);

std::vector<std::string> unarySchemas(Names names);
std::vector<std::string> binarySchemas(Names names);
/// The overloads `Tensor` and `Scalar` of each name, then `others`.
std::vector<std::string> overloadedSchemas(Names names, Names others = {});

/// A function of real numbers: integers and booleans give f32.
Op realUnary(Names names, UnaryFunction function);
Op realBinary(const std::vector<std::string> &schemas, BinaryFunction function);
/// A function that keeps its operands' promoted dtype, which must be one of `allowed`.
Op closedUnary(Names names, DTypeSet allowed, UnaryFunction function,
               const OperatorTraits &traits = {});
Op closedBinary(const std::vector<std::string> &schemas, DTypeSet allowed, BinaryFunction function);

/// Arithmetic does not round a Python number to half precision first.
constexpr DType arithmeticType(DType dtype) {
  return isFloating(dtype) ? computeType(dtype) : dtype;
}

Scalar nanLike(Scalar x);
/// Any real `x` to the power of a constant, exactly where PyTorch avoids `pow` too.
Scalar powerOf(Scalar x, double exponent);
/// log(1 + exp(x)), without overflow.
Scalar softplus(Scalar x);
/// x * y, but 0 where `x` is 0 and `operand`, of which `y` is the logarithm, is not NaN.
Scalar timesLogarithm(Scalar x, Scalar y, Scalar operand);

} // namespace pumice::ops
