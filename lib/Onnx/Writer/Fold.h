// Follows small tensors element by element, so that chains on shapes become size expressions.
#pragma once

#include "Writer/Writer.h"

namespace pumice::onnx {

/// The elements of the result of an ATen call, if it is small and they follow from its arguments.
std::optional<std::vector<Expr>> fold(std::string_view op, const Args &arguments,
                                      const Type &result);

/// One element of a pointwise call. `operandType` is the dtype of its first tensor.
std::optional<Expr> foldPointwise(std::string_view op, const std::vector<Expr> &operands,
                                  DType operandType, DType result);

} // namespace pumice::onnx
