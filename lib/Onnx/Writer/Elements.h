// The elements of small tensors as expressions, and as bytes.
#pragma once

#include "Writer/Writer.h"

namespace pumice::onnx {

/// Whether a tensor is small enough to be followed element by element, as a list of sizes is.
bool isSmall(const Shape &shape);

/// `value` in the form that ValueData::elements describes.
Expr asElement(Expr value, DType dtype);
/// An element as a tensor of `dtype` would hold it.
Expr roundedTo(DType dtype, Expr element);

std::vector<Expr> decodeElements(const StoredTensor &stored);
/// For a value whose elements are constants.
StoredTensor encodeElements(const Value &value);

/// The values that an integer dtype holds.
Interval rangeOf(DType dtype);

} // namespace pumice::onnx
