// Questions about the strides that tracing recorded.
#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

TracedLayout layoutOf(const ModelValue &tensor);

/// The axes from the slowest to the fastest, if in that order the tensor has no gap or overlap.
std::optional<std::vector<size_t>> denseOrder(const ModelValue &tensor);
bool isRowMajor(const ModelValue &tensor);
/// Whether steps along one axis reach an element that another reaches, as after `unfold`.
bool overlapsItself(const ModelValue &tensor);
/// Of two tensors with one shape.
bool haveSameStrides(const ModelValue &a, const ModelValue &b);

} // namespace pumice
