// Sums of products over named axes, which every matrix product is a case of.
#pragma once

#include "pumice/Ops/Operand.h"

namespace pumice::ops {

/// One name for each axis.
using Labels = std::vector<int64_t>;

struct Labelled {
  Tensor tensor;
  Labels labels;
};

/// Gives the bias of a product's element, once the product's shape is known.
using Addend = std::function<Scalar(const Index &at, const Shape &shape)>;

/// The sum of lhs * rhs over the labels that `result` lacks. Axes with one label broadcast.
Tensor contractLabels(Builder &b, const Labelled &lhs, const Labelled &rhs, const Labels &result,
                      DType dtype, const Addend &addend = {});
/// torch.matmul.
Tensor matmul(Builder &b, const Tensor &lhs, const Tensor &rhs, DType dtype,
              const Addend &addend = {});

} // namespace pumice::ops
