// Operators that write at positions which a tensor gives.
#include "Indexing/Positions.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::ops {
namespace {

using UpdateAt = std::function<Builder::Update(const Index &at)>;

struct ScatterRule {
  Combine combine = Combine::Replace;
  bool averages = false;
  /// False where an element that gets updates forgets its first value.
  bool includesSelf = true;
};

ScatterRule scatterRuleNamed(const std::string &name, bool includesSelf = true) {
  if (name == "sum" || name == "add" || name == "mean")
    return {Combine::Sum, name == "mean", includesSelf};
  if (name == "prod" || name == "multiply")
    return {Combine::Product, false, includesSelf};
  require(name == "amax" || name == "amin", "reduce is \"", name, "\"");
  return {name == "amax" ? Combine::Max : Combine::Min, false, includesSelf};
}

ScatterRule addingIf(bool accumulates) { return {accumulates ? Combine::Sum : Combine::Replace}; }

Tensor scatterInto(Builder &b, const Tensor &self, ScatterRule rule, const Shape &updates,
                   const UpdateAt &update) {
  DType dtype = self.dtype();
  if (product(updates) == 0)
    return self;
  if (dtype == DType::Bool && rule.combine == Combine::Sum)
    rule.combine = Combine::Max;
  if (dtype == DType::Bool && rule.combine == Combine::Product)
    rule.combine = Combine::Min;
  if (rule.includesSelf && !rule.averages)
    return b.scatter(rule.combine, self.shape(), dtype, self, updates, update);

  Tensor counts = b.scatter(
      Combine::Sum, self.shape(), DType::I32,
      [](const Index &) { return Scalar::integer(0, DType::I32); }, updates,
      [&](const Index &at) {
        Builder::Update counted = update(at);
        counted.value = Scalar::integer(1, DType::I32);
        return counted;
      });
  auto initial = [&](const Index &at) {
    Scalar kept = Scalar::boolean(rule.includesSelf) | isEqual(counts(at), 0);
    return select(kept, self(at), identityOf(rule.combine, dtype));
  };
  Tensor totals = b.scatter(rule.combine, self.shape(), dtype, initial, updates, update);
  if (!rule.averages || dtype == DType::Bool)
    return totals;
  return b.map(self.shape(), dtype, [&](const Index &at) {
    Scalar count = cast(max(counts(at) + (rule.includesSelf ? 1 : 0), 1), computeType(dtype));
    return isFloating(dtype) ? totals(at) / count : floorDivide(totals(at), count);
  });
}

/// For where PyTorch rounds a total once, and not after each update.
Tensor withHalvesWidened(Builder &b, const Tensor &target) {
  return isFloating(target.dtype()) ? convert(b, target, computeType(target.dtype())) : target;
}

// The scatter family: one position for each update.

Tensor scatterElements(Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                       const Operand &src, ScatterRule rule) {
  if (index.numel() == 0)
    return self;
  Tensor target = atLeastVector(b, self);
  Tensor positions = atLeastVector(b, index);
  Tensor values = src.tensor() ? atLeastVector(b, convert(b, *src.tensor(), self.dtype()))
                               : expand(b, toTensor(b, src, self.dtype()), positions.shape());
  require(target.rank() == positions.rank() && target.rank() == values.rank(),
          "self, index and src have ranks ", target.rank(), ", ", positions.rank(), " and ",
          values.rank());
  size_t axis = wrapAxis(dim, target.rank());
  Expr isEmpty = isEqual(index.numel(), 0);
  for (size_t other = 0; other < target.rank(); ++other) {
    b.guard(either(isAtMost(positions.size(other), values.size(other)), isEmpty),
            "index must be no larger than src");
    if (other != axis)
      b.guard(either(isAtMost(positions.size(other), target.size(other)), isEmpty),
              "index must be no larger than self, except along dim");
  }
  if (rule.combine == Combine::Sum || rule.combine == Combine::Product)
    target = withHalvesWidened(b, target);
  Tensor result = scatterInto(b, target, rule, positions.shape(), [&](const Index &at) {
    Expr position = b.checkedIndex(positions(at), target.size(axis), false);
    return Builder::Update{replaced(at, axis, position), values(at)};
  });
  return reshape(b, convert(b, result, self.dtype()), self.shape());
}

const Op kScatter({"scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor",
                   "scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor"},
                  readingAnywhere(kIsLinear), {dtypes("index", kIntegers)},
                  [](Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                     const Operand &src) { return scatterElements(b, self, dim, index, src, {}); });
const Op kScatterCombining(
    {"scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce) -> Tensor",
     "scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, str reduce) -> "
     "Tensor"},
    readingAnywhere(), {dtypes("index", kIntegers)},
    [](Builder &b, const Tensor &self, int64_t dim, const Tensor &index, const Operand &src,
       const std::string &reduce) {
      return scatterElements(b, self, dim, index, src, scatterRuleNamed(reduce));
    });
const Op kScatterAdd("scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor",
                     readingAnywhere(kIsLinear), {dtypes("index", kIntegers)},
                     [](Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                        const Tensor &src) {
                       return scatterElements(b, self, dim, index, src, {Combine::Sum});
                     });
const Op kScatterReduce("scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, "
                        "str reduce, *, bool include_self=True) -> Tensor",
                        readingAnywhere(), {dtypes("index", kIntegers)},
                        [](Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                           const Tensor &src, const std::string &reduce, bool includesSelf) {
                          return scatterElements(b, self, dim, index, src,
                                                 scatterRuleNamed(reduce, includesSelf));
                        });

// The index family: one position for each slice.

/// A `source` of rank 0 fills the slices, and only then may positions count from the end.
Tensor scatterSlices(Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                     const Tensor &source, ScatterRule rule) {
  Tensor target = atLeastVector(b, self);
  Tensor positions = atLeastVector(b, index);
  size_t axis = wrapAxis(dim, target.rank());
  Shape updates = replaced(target.shape(), axis, positions.size(0));
  bool fills = source.rank() == 0;
  require(fills || source.rank() == target.rank(), "self has rank ", self.rank(), " and source ",
          source.rank());
  for (size_t other = 0; other < source.rank(); ++other)
    sameSize(b, source.size(other), updates[other]);
  Tensor result = scatterInto(b, target, rule, updates, [&](const Index &at) {
    Expr position = b.checkedIndex(positions({at[axis]}), target.size(axis), fills);
    return Builder::Update{replaced(at, axis, position),
                           cast(source(fills ? Index() : at), self.dtype())};
  });
  return reshape(b, result, self.shape());
}

const std::initializer_list<Constraint> kSliceIndex = {dtypes("index", kIndices),
                                                       ranks("index", 0, 1)};

Tensor replaceSlices(Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                     const Operand &source) {
  return scatterSlices(b, self, dim, index, toTensor(b, source, self.dtype()), {});
}
const Op kIndexCopy("index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor",
                    readingAnywhere(kMovesElements), kSliceIndex, replaceSlices);

/// More positions than slices would fill some many times over, so they first mark the slices.
Tensor indexFill(Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                 const Operand &value) {
  size_t axis = wrapAxis(dim, std::max<size_t>(self.rank(), 1));
  Tensor fill = toTensor(b, value, self.dtype());
  if (self.rank() < 2 || fill.rank() > 0 ||
      upperBound(index.numel()).value_or(INT64_MAX) <= upperBound(self.size(axis)).value_or(0))
    return replaceSlices(b, self, dim, index, value);
  Shape slices = self.shape();
  for (size_t other = 0; other < slices.size(); ++other)
    slices[other] = other == axis ? slices[other] : min(slices[other], 1);
  Tensor marks = scatterSlices(b, full(b, slices, DType::I32, {0}), dim, index,
                               full(b, {}, DType::I32, {1}), {});
  return b.map(self.shape(), self.dtype(), [&](const Index &at) {
    return select(isEqual(marks(replaced(Index(at.size()), axis, at[axis])), 0), self(at),
                  cast(fill({}), self.dtype()));
  });
}
const Op kIndexFill(
    {"index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
     "index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor"},
    kIsLinear, kSliceIndex, indexFill);

Tensor indexAdd(Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                const Tensor &source, Number alpha) {
  Scalar factor = alpha.as(self.dtype());
  Tensor scaled = mapElements(b, source, self.dtype(), [&](Scalar element) {
    return self.dtype() == DType::Bool ? element & factor : element * factor;
  });
  size_t axis = wrapAxis(dim, std::max<size_t>(self.rank(), 1));
  // PyTorch hands these calls to scatter_add.
  bool roundsOnce = self.rank() > 1 && (axis == 0 || axis + 1 == self.rank()) &&
                    index.dtype() == DType::I64 && factor.constant() == 1;
  Tensor target = roundsOnce ? withHalvesWidened(b, self) : self;
  return convert(b, scatterSlices(b, target, dim, index, scaled, {Combine::Sum}), self.dtype());
}
const Op kIndexAdd(
    "index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor",
    readingAnywhere(kIsLinear), kSliceIndex, indexAdd);

const Op kIndexReduce("index_reduce(Tensor self, int dim, Tensor index, Tensor source, "
                      "str reduce, *, bool include_self=True) -> Tensor",
                      readingAnywhere(), kSliceIndex,
                      [](Builder &b, const Tensor &self, int64_t dim, const Tensor &index,
                         const Tensor &source, const std::string &reduce, bool includesSelf) {
                        return scatterSlices(b, self, dim, index, source,
                                             scatterRuleNamed(reduce, includesSelf));
                      });

// Assignment through advanced indices.

/// Assignment ignores the leading ones of a value whose rank is too high.
Tensor assignedValues(Builder &b, const Tensor &values, size_t rank) {
  size_t surplus = values.rank() - std::min(values.rank(), rank);
  return reshape(b, values, axesFrom(values.shape(), surplus));
}

/// `self[..., mask] = values` as a map, with no read by the host. Gives nothing unless the mask is
/// the only index and every place that it selects gets the same values.
MaybeTensor putUnderMask(Builder &b, const Tensor &self, const std::vector<MaybeTensor> &indices,
                         const Tensor &values, bool accumulates) {
  auto isGiven = [](const MaybeTensor &index) { return index.has_value(); };
  if (std::ranges::count_if(indices, isGiven) != 1)
    return std::nullopt;
  size_t first = std::ranges::find_if(indices, isGiven) - indices.begin();
  const MaybeTensor &mask = indices[first];
  if (!mask || !isMask(mask->dtype()) || first + mask->rank() > self.rank())
    return std::nullopt;
  size_t last = first + mask->rank();
  Shape selected =
      joined(joined(axesOf(self.shape(), 0, first), {1}), axesFrom(self.shape(), last));
  Tensor assigned = assignedValues(b, values, selected.size());
  size_t missing = selected.size() - assigned.rank();
  if (first >= missing && assigned.size(first - missing) != 1)
    return std::nullopt;
  guardBroadcast(b, assigned.shape(), selected);
  for (size_t axis = first; axis < last; ++axis)
    sameSize(b, mask->size(axis - first), self.size(axis));
  return b.map(self.shape(), self.dtype(), [&](const Index &at) {
    Index place = joined(joined(axesOf(at, 0, first), {0}), axesFrom(at, last));
    Scalar value = cast(assigned(broadcastIndex(place, assigned.shape(), selected)), self.dtype());
    if (accumulates)
      value = self.dtype() == DType::Bool ? self(at) | value : self(at) + value;
    return select(cast((*mask)(axesOf(at, first, last)), DType::Bool), value, self(at));
  });
}

/// With a mask, positions out of range are clamped, not refused.
Tensor putAt(Builder &b, const Tensor &self, const std::vector<MaybeTensor> &indices,
             const Tensor &values, bool accumulates, const MaybeTensor &mask) {
  AdvancedIndex index(b, self.shape(), indices);
  Tensor assigned = assignedValues(b, values, index.shape().size());
  guardBroadcast(b, assigned.shape(), index.shape());
  if (mask)
    guardBroadcast(b, mask->shape(), index.shape());
  return scatterInto(b, self, addingIf(accumulates), index.shape(), [&](const Index &at) {
    Scalar value = assigned(broadcastIndex(at, assigned.shape(), index.shape()));
    return Builder::Update{index.source(b, at, mask.has_value()), cast(value, self.dtype()),
                           mask ? Operand(*mask)(at, index.shape(), DType::Bool)
                                : Scalar::boolean(true)};
  });
}

Tensor indexPut(Builder &b, const Tensor &self, const std::vector<MaybeTensor> &indices,
                const Tensor &values, bool accumulates) {
  if (MaybeTensor masked = putUnderMask(b, self, indices, values, accumulates))
    return *masked;
  return putAt(b, self, indices, values, accumulates, std::nullopt);
}
const Op kIndexPut(
    {"index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
     "_unsafe_index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) "
     "-> Tensor",
     "_index_put_impl(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False, "
     "bool unsafe=False) -> Tensor"},
    readingAnywhere(kIsLinear), {dtypes("indices", kBitwise)}, indexPut);

const Op kMaskedIndexPut("_unsafe_masked_index_put_accumulate(Tensor self, Tensor mask, "
                         "Tensor?[] indices, Tensor values) -> Tensor",
                         {dtypes("mask", kBool), dtypes("indices", kIndices)},
                         [](Builder &b, const Tensor &self, const Tensor &mask,
                            const std::vector<MaybeTensor> &indices, const Tensor &values) {
                           return putAt(b, self, indices, values, true, mask);
                         });

Tensor put(Builder &b, const Tensor &self, const Tensor &index, const Tensor &source,
           bool accumulates) {
  sameSize(b, index.numel(), source.numel());
  Tensor flat = indexPut(b, flatten(b, self), {flatten(b, index)}, flatten(b, source), accumulates);
  return reshape(b, flat, self.shape());
}
const Op kPut("put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor",
              readingAnywhere(), {dtypes("index", kIndices)}, put);

} // namespace
} // namespace pumice::ops
