#include "Common/Products.h"

#include "Common/Lowering.h"

#include <algorithm>
#include <map>

namespace pumice::ops {

Tensor contractLabels(Builder &b, const Labelled &lhs, const Labelled &rhs, const Labels &result,
                      DType dtype, const Addend &addend) {
  std::map<int64_t, Expr> sizes;
  Labels order = result;
  for (const Labelled *operand : {&lhs, &rhs})
    for (size_t axis = 0; axis < operand->labels.size(); ++axis) {
      int64_t label = operand->labels[axis];
      Expr &size = sizes.try_emplace(label, 1).first->second;
      size = broadcastShapes(b, {size}, {operand->tensor.size(axis)})[0];
      if (std::ranges::count(order, label) == 0)
        order.push_back(label);
    }
  Shape extents;
  for (int64_t label : order)
    extents.push_back(sizes.at(label));
  Shape shape = axesOf(extents, 0, result.size());

  auto loader = [&](const Labelled &operand) {
    return [&](const Index &at, const Index &inner) {
      Index point = joined(at, inner);
      Index source;
      Shape spanned;
      for (int64_t label : operand.labels) {
        source.push_back(point[std::ranges::find(order, label) - order.begin()]);
        spanned.push_back(sizes.at(label));
      }
      return Operand(operand.tensor)(source, spanned, computeType(dtype));
    };
  };
  Builder::Body bias;
  if (addend)
    bias = [&](const Index &at) { return addend(at, shape); };
  Shape inner = axesFrom(extents, result.size());
  auto term = [&](const Index &at, const Index &point) {
    Scalar left = loader(lhs)(at, point);
    Scalar right = loader(rhs)(at, point);
    return dtype == DType::Bool ? left & right : left * right;
  };
  if (inner.empty())
    return b.map(shape, dtype,
                 [&](const Index &at) { return bias ? term(at, {}) + bias(at) : term(at, {}); });
  if (dtype == DType::Bool)
    return b.reduce(Combine::Max, shape, dtype, inner, term);
  return b.contract(shape, dtype, inner, loader(lhs), loader(rhs), bias);
}

Tensor matmul(Builder &b, const Tensor &lhs, const Tensor &rhs, DType dtype, const Addend &addend) {
  // Batch axes take negative labels, counted from the matrices outward.
  enum : int64_t { Row, Depth, Column };
  auto withBatch = [](size_t rank, const Labels &matrix) {
    Labels labels;
    for (auto label = 2 - static_cast<int64_t>(rank); label < 0; ++label)
      labels.push_back(label);
    labels.insert(labels.end(), matrix.begin(), matrix.end());
    return labels;
  };
  bool hasRows = lhs.rank() > 1;
  bool hasColumns = rhs.rank() > 1;
  sameSize(b, lhs.size(lhs.rank() - 1), rhs.size(rhs.rank() - (hasColumns ? 2 : 1)));
  Labels result = withBatch(std::max(lhs.rank(), rhs.rank()), hasRows ? Labels{Row} : Labels());
  if (hasColumns)
    result.push_back(Column);
  return contractLabels(b, {lhs, hasRows ? withBatch(lhs.rank(), {Row, Depth}) : Labels{Depth}},
                        {rhs, hasColumns ? withBatch(rhs.rank(), {Depth, Column}) : Labels{Depth}},
                        result, dtype, addend);
}

} // namespace pumice::ops
