#include "Indexing/Positions.h"

#include "pumice/Symbolic/Analysis.h"

namespace pumice::ops {
namespace {

constexpr int64_t kLargestPosition = std::numeric_limits<int32_t>::max();

} // namespace

Tensor atLeastVector(Builder &b, const Tensor &self) {
  return self.rank() == 0 ? reshape(b, self, {1}) : self;
}

Runs::Runs(Builder &b, Expr count, const std::function<Scalar(Expr run)> &length)
    : ends_(b.scan(Combine::Sum, {count}, DType::I32, 0,
                   [&](const Index &at) { return length(at[0]); })) {
  b.guard(isAtMost(count, kLargestPosition), "the number of elements must fit 32 bits");
}

Runs Runs::ofNonzero(Builder &b, const Tensor &mask) {
  Tensor flat = flatten(b, mask);
  return {b, flat.size(0),
          [&](Expr run) { return cast(cast(flat({run}), DType::Bool), DType::I32); }};
}

Expr Runs::readTotal(Builder &b, std::optional<Expr> largest) const {
  std::optional<int64_t> bound = largest ? upperBound(*largest) : std::nullopt;
  return b.read(total(), {0, bound.value_or(Interval::kNoUpper)});
}

Tensor Runs::owners(Builder &b, Expr count) const {
  return b.map({count}, DType::I32, [&](const Index &at) {
    return partitionPoint(ends_.size(0), [&](Expr run) {
      return isAtMost(ends_({run}), Scalar::of(at[0], DType::I32));
    });
  });
}

Tensor nonzeroPositions(Builder &b, const Tensor &mask) {
  Runs runs = Runs::ofNonzero(b, mask);
  return runs.owners(b, runs.readTotal(b, mask.numel()));
}

Tensors nonzeroCoordinates(Builder &b, const Tensor &mask) {
  Tensor positions = nonzeroPositions(b, mask);
  if (mask.rank() <= 1)
    return {positions};
  Tensors coordinates;
  for (size_t axis = 0; axis < mask.rank(); ++axis)
    coordinates.push_back(b.map(positions.shape(), DType::I32, [&](const Index &at) {
      Scalar stride = Scalar::of(product(axesFrom(mask.shape(), axis + 1)), DType::I32);
      return positions(at) / stride % Scalar::of(mask.size(axis), DType::I32);
    }));
  return coordinates;
}

Tensor pickAlong(Builder &b, const Tensor &self, size_t axis, const Tensor &positions) {
  return view(b, self, replaced(self.shape(), axis, positions.size(0)), [&](const Index &at) {
    return replaced(at, axis, indirectIndex(positions({at[axis]}), self.size(axis)));
  });
}

AdvancedIndex::AdvancedIndex(Builder &b, const Shape &indexed,
                             const std::vector<MaybeTensor> &indices)
    : indexed_(indexed) {
  for (const MaybeTensor &index : indices) {
    bool masks = index && isMask(index->dtype());
    size_t covered = masks ? index->rank() : 1;
    require(covered > 0, "a mask has rank 0");
    require(indices_.size() + covered <= indexed.size(), "too many indices for a tensor of rank ",
            indexed.size());
    if (!masks) {
      indices_.push_back(index);
      continue;
    }
    for (size_t axis = 0; axis < covered; ++axis)
      sameSize(b, index->size(axis), indexed[indices_.size() + axis]);
    for (const Tensor &coordinates : nonzeroCoordinates(b, *index))
      indices_.emplace_back(coordinates);
  }
  indices_.resize(indexed.size());

  // Neighbouring indices put the selection in their place; separated ones put it first.
  size_t groups = 0;
  for (size_t axis = 0; axis < indexed.size(); ++axis) {
    const MaybeTensor &index = indices_[axis];
    if (!index) {
      shape_.push_back(indexed[axis]);
      continue;
    }
    selection_ = broadcastShapes(b, selection_, index->shape());
    if (axis == 0 || !indices_[axis - 1])
      firstSelected_ = groups++ == 0 ? axis : 0;
  }
  shape_ = joined(joined(axesOf(shape_, 0, firstSelected_), selection_),
                  axesFrom(shape_, firstSelected_));
}

Index AdvancedIndex::source(const Builder &b, const Index &at, bool clamps) const {
  size_t afterSelected = firstSelected_ + selection_.size();
  Index selected = axesOf(at, firstSelected_, afterSelected);
  Index whole = joined(axesOf(at, 0, firstSelected_), axesFrom(at, afterSelected));
  auto nextWhole = whole.begin();
  Index from;
  for (size_t axis = 0; axis < indexed_.size(); ++axis) {
    const MaybeTensor &index = indices_[axis];
    if (!index) {
      from.push_back(*nextWhole++);
      continue;
    }
    Expr extent = indexed_[axis];
    Scalar position = (*index)(broadcastIndex(selected, index->shape(), selection_));
    if (clamps)
      from.push_back(indirectIndex(
          select(isLess(position, 0), position + Scalar::of(extent, position.type()), position),
          extent));
    else
      from.push_back(b.checkedIndex(position, extent, true));
  }
  return from;
}

} // namespace pumice::ops
