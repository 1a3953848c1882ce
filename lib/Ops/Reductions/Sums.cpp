// Sums, products, means and variances.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

using MaybeType = std::optional<DType>;

const Op kSum({"sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? "
               "dtype=None) -> Tensor",
               "sum(Tensor self, *, ScalarType? dtype=None) -> Tensor"},
              kIsLinear, {}, sumOver);

/// Undoes a broadcast, as the sizes of the call have it. PyTorch widens integers only if it sums.
Tensor sumToSize(Builder &b, const Tensor &self, const Shape &sizes, const Recorded &recorded) {
  guardBroadcast(b, sizes, self.shape());
  Shape inner = self.shape();
  size_t added = self.rank() - sizes.size();
  for (size_t axis = added; axis < self.rank(); ++axis)
    inner[axis] = select(isEqual(sizes[axis - added], inner[axis]), 1, inner[axis]);
  DType dtype = recorded.dtypes.at(0);
  return b.reduce(dtype == DType::Bool ? Combine::Max : Combine::Sum, sizes, dtype, inner,
                  [&](const Index &at, Index source) {
                    for (size_t axis = 0; axis < at.size(); ++axis)
                      source[added + axis] += at[axis];
                    return cast(self(source), dtype);
                  });
}
const Op kSumToSize("sum_to_size(Tensor self, SymInt[] size) -> Tensor", {}, sumToSize);

const Op kProd(
    {"prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
     "prod(Tensor self, *, ScalarType? dtype=None) -> Tensor"},
    {}, [](Builder &b, const Tensor &self, const Ints &dims, bool keepdim, MaybeType requested) {
      DType dtype = requested.value_or(sumType(self.dtype()));
      return Reduction(self.shape(), dims, keepdim)
          .apply(b, dtype == DType::Bool ? Combine::Min : Combine::Product, dtype,
                 convert(b, self, dtype));
    });

const Op kMean(
    {"mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
     "mean(Tensor self, *, ScalarType? dtype=None) -> Tensor"},
    kIsLinear, {outputDTypes(0, kFloats)},
    [](Builder &b, const Tensor &self, const Ints &dims, bool keepdim, MaybeType requested) {
      DType dtype = requested.value_or(self.dtype());
      // Unlike a sum's, its terms are not rounded to a half first.
      Tensor terms = dtype == self.dtype() ? self : convert(b, self, computeType(dtype));
      return meanOf(b, Reduction(self.shape(), dims, keepdim), dtype, terms);
    });

Tensor withoutNans(Builder &b, const Tensor &self) {
  return mapElements(b, self, self.dtype(), [](Scalar x) { return select(isNan(x), 0, x); });
}
const Op kNanSum("nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? "
                 "dtype=None) -> Tensor",
                 {},
                 [](Builder &b, const Tensor &self, const Ints &dims, bool keepdim,
                    MaybeType dtype) {
                   return sumOver(b, withoutNans(b, self), dims, keepdim, dtype);
                 });
const Op kNanMean("nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? "
                  "dtype=None) -> Tensor",
                  {dtypes("self", kFloats), outputDTypes(0, kFloats)},
                  [](Builder &b, const Tensor &self, const Ints &dims, bool keepdim,
                     MaybeType requested) {
                    DType dtype = requested.value_or(self.dtype());
                    Tensor sum =
                        sumOver(b, withoutNans(b, self), dims, keepdim, computeType(dtype));
                    Tensor count = Reduction(self.shape(), dims, keepdim)
                                       .apply(b, Combine::Sum, DType::I32, [&](const Index &at) {
                                         return cast(~isNan(self(at)), DType::I32);
                                       });
                    return pointwise(b, {sum, count}, sum.dtype(), dtype,
                                     [](const Scalars &x) { return x[0] / x[1]; });
                  });

const Op kCountNonzero({"count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor",
                        "count_nonzero(Tensor self, int? dim=None) -> Tensor"},
                       {outputDTypes(0, {DType::I64})},
                       [](Builder &b, const Tensor &self, const Ints &dims) {
                         return sumOver(b, convert(b, self, DType::Bool), dims, false, {});
                       });

/// The variance or its root, and the mean.
Tensors dispersion(Builder &b, const Tensor &self, const Reduction &reduction, Expr correction,
                   bool takesRoot) {
  Moments moments = momentsOf(b, self, reduction);
  Scalar freedom = Scalar::of(max(reduction.count() - correction, 0), self.dtype());
  Tensor result = b.map(reduction.shape(), self.dtype(), [&](const Index &at) {
    return takesRoot ? sqrt(moments.spread(at) / freedom) : moments.spread(at) / freedom;
  });
  return {result, convert(b, moments.mean, self.dtype())};
}

/// `unbiased` binds to `correction`, since True and False are the corrections 1 and 0.
Op dispersionOver(std::string_view name, std::string_view results, bool takesRoot) {
  return {
      spell({concat(name, ".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, "
                          "bool keepdim=False) -> "),
             concat(name,
                    ".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> ")},
            {results}),
      {dtypes("self", kFloats)},
      [=](Builder &b, const Tensor &self, const Ints &dims, std::optional<Expr> correction,
          bool keepdim) {
        return dispersion(b, self, {self.shape(), dims, keepdim}, correction.value_or(1),
                          takesRoot);
      }};
}
const Op kVar = dispersionOver("var", "Tensor", false);
const Op kStd = dispersionOver("std", "Tensor", true);
const Op kVarMean = dispersionOver("var_mean", "(Tensor, Tensor)", false);
const Op kStdMean = dispersionOver("std_mean", "(Tensor, Tensor)", true);

Op dispersionOfAll(std::string_view name, bool takesRoot) {
  return {spell({name}, {"(Tensor self, bool unbiased=True) -> Tensor",
                         "_mean(Tensor self, bool unbiased=True) -> (Tensor, Tensor)"}),
          {dtypes("self", kFloats)},
          [=](Builder &b, const Tensor &self, Expr unbiased) {
            return dispersion(b, self, {self.shape(), {}, false}, unbiased, takesRoot);
          }};
}
const Op kVarOfAll = dispersionOfAll("var", false);
const Op kStdOfAll = dispersionOfAll("std", true);

Tensor logSumExp(Builder &b, const Tensor &self, const Ints &dims, bool keepdim) {
  DType dtype = floatingType(self.dtype());
  Tensor x = convert(b, self, dtype);
  Reduction reduction(self.shape(), dims, keepdim);
  Tensor largest = reduction.apply(b, Combine::Max, computeType(dtype), x);
  auto shift = [&](const Index &at) { return select(isInfinite(largest(at)), 0, largest(at)); };
  Tensor sum = reduction.apply(b, Combine::Sum, largest.dtype(), [&](const Index &at) {
    return exp(x(at) - shift(reduction.resultIndex(at)));
  });
  return b.map(sum.shape(), dtype, [&](const Index &at) { return log(sum(at)) + shift(at); });
}
const Op kLogSumExp(spell({"logsumexp", "special_logsumexp"},
                          {"(Tensor self, int[1] dim, bool keepdim=False) -> Tensor"}),
                    {outputDTypes(0, kFloats)}, logSumExp);

} // namespace
} // namespace pumice::ops
