// Rearrangements, each a map whose body only loads. One that changes nothing gives its operand.
#pragma once

#include "pumice/Ops/Operand.h"

namespace pumice::ops {

/// The tensor of `shape` whose element `at` is `self`'s element `source(at)`.
Tensor view(Builder &b, const Tensor &self, const Shape &shape,
            const std::function<Index(const Index &at)> &source);

/// Replaces a size of -1, and refuses calls in which `sizes` do not hold `numel` elements.
Shape inferSizes(Builder &b, Shape sizes, Expr numel);
/// One size may be -1.
Tensor reshape(Builder &b, const Tensor &self, const Shape &sizes);
Tensor flatten(Builder &b, const Tensor &self);
Tensor permute(Builder &b, const Tensor &self, const Ints &dims);
Tensor transpose(Builder &b, const Tensor &self, int64_t first, int64_t second);
Tensor unsqueeze(Builder &b, const Tensor &self, int64_t dim);
/// torch.atleast_1d, atleast_2d or atleast_3d.
Tensors atLeast(Builder &b, Tensors tensors, size_t rank);
/// A size of -1 keeps that of `self`.
Tensor expand(Builder &b, const Tensor &self, const Shape &sizes);
/// Refuses calls in which the range leaves the axis.
Tensor narrow(Builder &b, const Tensor &self, int64_t dim, Expr start, Expr length);
/// Python's slicing: bounds may be negative, and are clamped.
Tensor slice(Builder &b, const Tensor &self, int64_t dim, std::optional<Expr> start,
             std::optional<Expr> end, Expr step = 1);
/// aten::select. `position` may be negative.
Tensor selectAt(Builder &b, const Tensor &self, int64_t dim, Expr position);
Tensor cat(Builder &b, const Tensors &parts, int64_t dim);
Tensor stack(Builder &b, const Tensors &parts, int64_t dim);

/// The positions that a slice of an axis takes.
struct SliceRange {
  Expr start;
  Expr length;
  Expr step;
};
SliceRange sliceRange(Builder &b, Expr extent, std::optional<Expr> start, std::optional<Expr> end,
                      Expr step);
/// `position` counted from the front. Refuses calls in which it lies outside the axis.
Expr checkedPosition(Builder &b, Expr position, Expr extent);

/// The schemas of `views`, of their namesakes that end in `_copy`, and of `others`.
std::vector<std::string> withCopies(std::initializer_list<std::string_view> views,
                                    std::initializer_list<std::string_view> others = {});

} // namespace pumice::ops
