// Operators that read at positions which a tensor gives.
#include "Indexing/Positions.h"

namespace pumice::ops {
namespace {

using Indices = std::vector<MaybeTensor>;

Tensor embedding(Builder &b, const Tensor &weight, const Tensor &indices) {
  return view(b, weight, joined(indices.shape(), {weight.size(1)}), [&](const Index &at) {
    Scalar row = indices(axesOf(at, 0, indices.rank()));
    return Index{b.checkedIndex(row, weight.size(0), false), at.back()};
  });
}
const Op kEmbedding("embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, "
                    "bool scale_grad_by_freq=False, bool sparse=False) -> Tensor",
                    kMovesElements, {ranks("weight", 2, 2), dtypes("indices", kIndices)},
                    embedding);

Tensor indexByTensors(Builder &b, const Tensor &self, const Indices &indices) {
  AdvancedIndex index(b, self.shape(), indices);
  return view(b, self, index.shape(), [&](const Index &at) { return index.source(b, at); });
}
const Op kIndex({"index.Tensor(Tensor self, Tensor?[] indices) -> Tensor",
                 "_unsafe_index.Tensor(Tensor self, Tensor?[] indices) -> Tensor"},
                kMovesElements, {dtypes("indices", kBitwise)}, indexByTensors);

Tensor indexWhere(Builder &b, const Tensor &self, const Tensor &mask, const Indices &indices,
                  Number fill) {
  AdvancedIndex index(b, self.shape(), indices);
  Tensor picked =
      view(b, self, index.shape(), [&](const Index &at) { return index.source(b, at, true); });
  Shape shape = broadcastShapes(b, mask.shape(), picked.shape());
  return b.map(shape, self.dtype(), [&](const Index &at) {
    return select(Operand(mask)(at, shape, DType::Bool), Operand(picked)(at, shape, self.dtype()),
                  fill.as(self.dtype()));
  });
}
const Op kMaskedIndex(
    "_unsafe_masked_index(Tensor self, Tensor mask, Tensor?[] indices, Scalar fill) -> Tensor",
    {dtypes("mask", kBool), dtypes("indices", kIndices)}, indexWhere);

Tensor indexSelect(Builder &b, const Tensor &self, int64_t dim, const Tensor &index) {
  if (self.rank() == 0)
    return reshape(b, indexSelect(b, atLeastVector(b, self), dim, index), {});
  size_t axis = wrapAxis(dim, self.rank());
  Tensor positions = atLeastVector(b, index);
  return view(b, self, replaced(self.shape(), axis, positions.size(0)), [&](const Index &at) {
    return replaced(at, axis, b.checkedIndex(positions({at[axis]}), self.size(axis), false));
  });
}
const Op kIndexSelect("index_select(Tensor self, int dim, Tensor index) -> Tensor", kMovesElements,
                      {dtypes("index", kIndices), ranks("index", 0, 1)}, indexSelect);

Tensor gather(Builder &b, const Tensor &self, int64_t dim, const Tensor &index) {
  if (index.numel() == 0)
    return full(b, index.shape(), self.dtype(), {});
  Tensor source = atLeastVector(b, self);
  Tensor positions = atLeastVector(b, index);
  require(source.rank() == positions.rank(), "self has rank ", self.rank(), " and index ",
          index.rank());
  size_t axis = wrapAxis(dim, source.rank());
  Expr isEmpty = isEqual(index.numel(), 0);
  for (size_t other = 0; other < source.rank(); ++other)
    if (other != axis)
      b.guard(either(isAtMost(positions.size(other), source.size(other)), isEmpty),
              "index must be no larger than self, except along dim");
  Tensor result = view(b, source, positions.shape(), [&](const Index &at) {
    return replaced(at, axis, b.checkedIndex(positions(at), source.size(axis), false));
  });
  return reshape(b, result, index.shape());
}
const Op kGather("gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
                 kMovesElements, {dtypes("index", kIntegers)}, gather);

Tensor take(Builder &b, const Tensor &self, const Tensor &index) {
  return indexByTensors(b, flatten(b, self), {index});
}
const Op kTake("take(Tensor self, Tensor index) -> Tensor", kMovesElements,
               {dtypes("index", kIndices)}, take);

Tensor takeAlong(Builder &b, const Tensor &self, const Tensor &indices,
                 std::optional<int64_t> dim) {
  if (!dim)
    return gather(b, flatten(b, self), 0, flatten(b, indices));
  require(self.rank() == indices.rank(), "self has rank ", self.rank(), " and indices ",
          indices.rank());
  if (self.rank() == 0)
    return gather(b, self, *dim, indices);
  size_t axis = wrapAxis(*dim, self.rank());
  Shape rows = replaced(self.shape(), axis, 1);
  Shape shape = broadcastShapes(b, rows, indices.shape());
  return view(b, self, shape, [&](const Index &at) {
    Scalar position = indices(broadcastIndex(at, indices.shape(), shape));
    return replaced(broadcastIndex(at, rows, shape), axis,
                    b.checkedIndex(position, self.size(axis), true));
  });
}
const Op kTakeAlong("take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
                    kMovesElements, {dtypes("indices", kIndices)}, takeAlong);

/// Counts the classes if their number is not given.
Tensor oneHot(Builder &b, const Tensor &self, Expr classes) {
  if (classes == -1) {
    b.guard(isLess(0, self.numel()), "the classes of an empty tensor cannot be counted");
    Tensor largest = b.reduce(Combine::Max, {}, self.dtype(), self.shape(),
                              [&](const Index &, const Index &at) { return self(at); });
    classes = b.read(largest({}), {.lower = 0}) + 1;
  }
  b.guard(isLess(0, classes), "num_classes must be positive");
  return b.map(joined(self.shape(), {classes}), DType::I64, [&](const Index &at) {
    Scalar label = self(axesOf(at, 0, self.rank()));
    Scalar isClass = isAtMost(0, label) & isLess(label, Scalar::of(classes, self.dtype()));
    return cast(isEqual(b.check(label, isClass, "a class is out of range"),
                        Scalar::of(at.back(), self.dtype())),
                DType::I64);
  });
}
const Op kOneHot("one_hot(Tensor self, int num_classes=-1) -> Tensor", {dtypes("self", kIndices)},
                 oneHot);

} // namespace
} // namespace pumice::ops
