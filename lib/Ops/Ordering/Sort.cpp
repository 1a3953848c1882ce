// Sorting, and the statistics that pick elements by rank.
#include "Ordering/Sorted.h"

#include <cmath>

namespace pumice::ops {
namespace {

/// The values and origins of `count` elements of each row, whose ranks `rank` gives.
Tensors pickRanks(Builder &b, const Sorted &sorted, Expr count, const Shape &resultShape,
                  const std::function<Expr(const Index &at)> &rank) {
  Shape shape = replaced(sorted.shape(), sorted.axis(), count);
  auto ranked = [&](const Index &at) { return replaced(at, sorted.axis(), rank(at)); };
  Tensor values = b.map(shape, sorted.dtype(), [&](const Index &at) { return sorted(ranked(at)); });
  Tensor origins =
      b.map(shape, DType::I64, [&](const Index &at) { return sorted.origin(ranked(at)); });
  return {reshape(b, values, resultShape), reshape(b, origins, resultShape)};
}

Tensors topK(Builder &b, const Tensor &self, Expr k, int64_t dim, bool largest) {
  Expr length = self.rank() == 0 ? 1 : self.size(wrapAxis(dim, self.rank()));
  Sorted sorted(b, self, dim, largest, self.rank() == 0 ? 1 : max(min(k, length), 0));
  b.guard(isWithin(k, sorted.length() + 1), "k must not exceed the size of its axis");
  if (self.rank() == 0)
    return pickRanks(b, sorted, 1, {}, [](const Index &) { return 0; });
  return pickRanks(b, sorted, k, replaced(self.shape(), sorted.axis(), k),
                   [&](const Index &at) { return at[sorted.axis()]; });
}
const Op kTopK("topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) "
               "-> (Tensor values, Tensor indices)",
               {}, topK);

Tensors sortAlong(Builder &b, const Tensor &self, int64_t dim, bool descending) {
  Expr length = self.rank() == 0 ? 1 : self.size(wrapAxis(dim, self.rank()));
  return topK(b, self, length, dim, descending);
}
const Op kSort({"sort(Tensor self, int dim=-1, bool descending=False) "
                "-> (Tensor values, Tensor indices)",
                "sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) "
                "-> (Tensor values, Tensor indices)"},
               {}, sortAlong);
const Op kArgsort({"argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor",
                   "argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) "
                   "-> Tensor"},
                  {}, [](Builder &b, const Tensor &self, int64_t dim, bool descending) {
                    return sortAlong(b, self, dim, descending)[1];
                  });
const Op kMsort("msort(Tensor self) -> Tensor", {},
                [](Builder &b, const Tensor &self) { return sortAlong(b, self, 0, false)[0]; });

/// One element of each row.
Tensors pickRank(Builder &b, const Tensor &self, const Sorted &sorted, bool keepdim,
                 const std::function<Expr(const Index &row)> &rank) {
  b.guard(isLess(0, sorted.length()), "the reduced axis must not be empty");
  Shape rows = replaced(sorted.shape(), sorted.axis(), 1);
  return pickRanks(b, sorted, 1, keepdim && self.rank() > 0 ? rows : erased(rows, sorted.axis()),
                   rank);
}

Reduction rowsOf(const Sorted &sorted) {
  return {sorted.shape(), {static_cast<int64_t>(sorted.axis())}, true};
}

Tensors kthValue(Builder &b, const Tensor &self, Expr k, int64_t dim, bool keepdim) {
  Sorted sorted(b, self, dim);
  b.guard(isWithin(k - 1, sorted.length()), "k must be from 1 to the size of its axis");
  return pickRank(b, self, sorted, keepdim, [&](const Index &) { return k - 1; });
}
const Op kKthValue("kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) "
                   "-> (Tensor values, Tensor indices)",
                   {dtypes("self", kNumbers)}, kthValue);

/// How many elements of each row are not NaN, as i32.
Tensor countNumbers(Builder &b, const Tensor &self, const Sorted &sorted) {
  Tensor input = atLeastVector(b, self);
  return rowsOf(sorted).apply(b, Combine::Sum, DType::I32,
                              [&](const Index &at) { return cast(~isNan(input(at)), DType::I32); });
}

auto medianAlong(bool skipsNan) {
  return [=](Builder &b, const Tensor &self, int64_t dim, bool keepdim) {
    Sorted sorted(b, self, dim);
    Tensor numbers = countNumbers(b, self, sorted);
    return pickRank(b, self, sorted, keepdim, [&](const Index &row) {
      Scalar count = numbers(row);
      Scalar givesNan =
          Scalar::boolean(!skipsNan) & isLess(count, Scalar::of(sorted.length(), DType::I32));
      return indirectIndex(select(givesNan, count, (count - 1) >> 1), sorted.length());
    });
  };
}
const Op kMedianAlong("median.dim(Tensor self, int dim, bool keepdim=False) "
                      "-> (Tensor values, Tensor indices)",
                      {dtypes("self", kNumbers)}, medianAlong(false));
const Op kNanMedianAlong("nanmedian.dim(Tensor self, int dim, bool keepdim=False) "
                         "-> (Tensor values, Tensor indices)",
                         {dtypes("self", kNumbers)}, medianAlong(true));

auto medianOfAll(bool skipsNan) {
  return [=](Builder &b, const Tensor &self) {
    Tensor ofNone = convert(b, full(b, {}, DType::F32, {Expr::real(NAN)}), self.dtype());
    if (self.numel() == 0)
      return ofNone;
    Tensor flat = flatten(b, self);
    Tensor padded = b.map({max(self.numel(), 1)}, self.dtype(),
                          [&](const Index &at) { return flat.loadOr(at, ofNone({})); });
    return medianAlong(skipsNan)(b, padded, 0, false)[0];
  };
}
const Op kMedian("median(Tensor self) -> Tensor", {dtypes("self", kNumbers)}, medianOfAll(false));
const Op kNanMedian("nanmedian(Tensor self) -> Tensor", {dtypes("self", kNumbers)},
                    medianOfAll(true));

/// The smallest of the most frequent values, at its last occurrence.
Tensors mostFrequent(Builder &b, const Tensor &self, int64_t dim, bool keepdim) {
  Sorted sorted(b, self, dim);
  size_t axis = sorted.axis();
  auto rank = [&](const Index &at) { return Scalar::of(at[axis], DType::I32); };
  Tensor runStarts = b.scan(Combine::Max, sorted.shape(), DType::I32, axis, [&](const Index &at) {
    return select(isEqual(sorted(at), sorted(replaced(at, axis, max(at[axis] - 1, 0)))), 0,
                  rank(at));
  });
  auto repeats = [&](const Index &at) { return rank(at) - runStarts(at); };
  Reduction rows = rowsOf(sorted);
  Tensor most = rows.apply(b, Combine::Max, DType::I32, repeats);
  Tensor chosen = rows.apply(b, Combine::Min, DType::I32, [&](const Index &at) {
    return select(isEqual(repeats(at), most(rows.resultIndex(at))), rank(at),
                  identityOf(Combine::Min, DType::I32));
  });
  return pickRank(b, self, sorted, keepdim,
                  [&](const Index &row) { return indirectIndex(chosen(row), sorted.length()); });
}
const Op kMode("mode(Tensor self, int dim=-1, bool keepdim=False) "
               "-> (Tensor values, Tensor indices)",
               {}, mostFrequent);

/// Between the elements that `element` gives for whole ranks.
Scalar atFractionalRank(Scalar rank, const std::string &interpolation,
                        const std::function<Scalar(Scalar)> &element) {
  if (interpolation == "nearest")
    return element(round(rank));
  Scalar below = element(floor(rank));
  Scalar above = element(ceil(rank));
  if (interpolation == "lower" || interpolation == "higher")
    return interpolation == "lower" ? below : above;
  require(interpolation == "linear" || interpolation == "midpoint", "interpolation is \"",
          interpolation, "\"");
  Scalar weight = interpolation == "linear" ? rank - floor(rank) : Scalar::real(0.5, rank.type());
  return select(isLess(weight, 0.5), below + weight * (above - below),
                above - (above - below) * (1 - weight));
}

auto quantiles(bool skipsNan) {
  return [=](Builder &b, const Tensor &self, const Operand &q, std::optional<int64_t> dim,
             bool keepdim, const std::string &interpolation) {
    Tensor input = dim ? self : flatten(b, self);
    Sorted sorted(b, input, dim.value_or(0));
    b.guard(isLess(0, sorted.length()), "the reduced axis must not be empty");
    Tensor numbers = countNumbers(b, input, sorted);
    size_t leading = q.shape().size();
    Tensor result = b.map(joined(q.shape(), numbers.shape()), self.dtype(), [&](const Index &at) {
      Index row = axesFrom(at, leading);
      Scalar share = q(axesOf(at, 0, leading), q.shape(), self.dtype());
      share = b.check(share, isAtMost(0, share) & isAtMost(share, 1), "q must be from 0 to 1");
      Scalar last = Scalar::of(sorted.length() - 1, share.type());
      Scalar lastNumber = cast(numbers(row) - 1, share.type());
      Scalar rank = skipsNan ? share * max(lastNumber, 0)
                             : select(isLess(lastNumber, last), last, share * last);
      return atFractionalRank(rank, interpolation, [&](Scalar whole) {
        return sorted(
            replaced(row, sorted.axis(), indirectIndex(cast(whole, DType::I32), sorted.length())));
      });
    });
    Reduction reduced(self.shape(), dim ? Ints{*dim} : Ints(), keepdim);
    return reshape(b, result, joined(q.shape(), reduced.shape()));
  };
}
const std::initializer_list<Constraint> kQuantileOperands = {
    dtypes("self", {DType::F32, DType::F64}), ranks("q", 0, 1)};
const Op kQuantile({"quantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, "
                    "str interpolation=\"linear\") -> Tensor",
                    "quantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, "
                    "str interpolation=\"linear\") -> Tensor"},
                   kQuantileOperands, quantiles(false));
const Op kNanQuantile({"nanquantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, "
                       "str interpolation=\"linear\") -> Tensor",
                       "nanquantile.scalar(Tensor self, float q, int? dim=None, "
                       "bool keepdim=False, *, str interpolation=\"linear\") -> Tensor"},
                      kQuantileOperands, quantiles(true));

} // namespace
} // namespace pumice::ops
