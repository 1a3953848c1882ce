// Questions about the strides that tracing recorded.
#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

inline bool haveSameType(const ModelValue &a, const ModelValue &b) {
  return a.dtype == b.dtype && a.encoding == b.encoding;
}
inline int64_t elementBytes(const ModelValue &tensor) {
  return byteSize(tensor.dtype) * (tensor.isComplex() ? 2 : 1);
}

TracedLayout layoutOf(const ModelValue &tensor);
/// Tracing writes one stride in many ways, so strides are compared at one large size of each
/// symbol. Gives -1 where that leaves no number.
int64_t atLargeSizes(Expr expr);
/// Whether the condition holds at those sizes, and with any one of them at its least above 1.
bool holdsFromSmallToLarge(Expr condition);

/// The axes from the slowest to the fastest, if in that order the tensor has no gap or overlap.
std::optional<std::vector<size_t>> denseOrder(const ModelValue &tensor);
bool isRowMajor(const ModelValue &tensor);
/// Of two tensors with one shape.
bool haveSameStrides(const ModelValue &a, const ModelValue &b);

/// The condition under which two tensors of one shape are laid out alike.
Expr whenStridesAgree(const ModelValue &a, const ModelValue &b);
/// The condition under which `tensor` can take `shape` without a copy.
Expr whenViewableAs(const ModelValue &tensor, const Shape &shape);

} // namespace pumice
