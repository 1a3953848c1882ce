// Maxima, minima and their positions; any and all.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

Tensor extreme(Builder &b, Combine combine, const Tensor &self, const Reduction &reduction) {
  b.guard(isLess(0, reduction.count()), "a reduced dimension must not be empty");
  return reduction.apply(b, combine, self.dtype(), self);
}

/// The extreme values, and the first position of each.
Tensors extremeAndPosition(Builder &b, Combine combine, const Tensor &self,
                           const Reduction &reduction) {
  Tensor values = extreme(b, combine, self, reduction);
  Tensor positions = reduction.apply(b, Combine::Min, DType::I64, [&](const Index &at) {
    Scalar matches = isEqual(self(at), values(reduction.resultIndex(at))) | isNan(self(at));
    return select(matches, Scalar::of(reduction.termPosition(at), DType::I32),
                  identityOf(Combine::Min, DType::I32));
  });
  return {values, positions};
}

Op extremeOp(std::string_view name, Combine combine) {
  return {{concat("a", name, "(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor"),
           concat(name, "(Tensor self) -> Tensor")},
          {},
          [=](Builder &b, const Tensor &self, const Ints &dims, bool keepdim) {
            return extreme(b, combine, self, {self.shape(), dims, keepdim});
          }};
}
const Op kAmax = extremeOp("max", Combine::Max);
const Op kAmin = extremeOp("min", Combine::Min);
const Op kAminmax(
    "aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)", {},
    [](Builder &b, const Tensor &self, const Ints &dims, bool keepdim) {
      Reduction reduction(self.shape(), dims, keepdim);
      return Tensors{extreme(b, Combine::Min, self, reduction),
                     extreme(b, Combine::Max, self, reduction)};
    });

Op extremeAlong(std::string_view name, Combine combine) {
  return {
      concat(name,
             ".dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)"),
      {outputDTypes(1, {DType::I64})},
      [=](Builder &b, const Tensor &self, int64_t dim, bool keepdim) {
        return extremeAndPosition(b, combine, self, {self.shape(), {dim}, keepdim});
      }};
}
const Op kMaxAlong = extremeAlong("max", Combine::Max);
const Op kMinAlong = extremeAlong("min", Combine::Min);

Op positionOfExtreme(std::string_view name, Combine combine) {
  return {concat(name, "(Tensor self, int? dim=None, bool keepdim=False) -> Tensor"),
          {outputDTypes(0, {DType::I64})},
          [=](Builder &b, const Tensor &self, const Ints &dims, bool keepdim) {
            return extremeAndPosition(b, combine, self, {self.shape(), dims, keepdim})[1];
          }};
}
const Op kArgmax = positionOfExtreme("argmax", Combine::Max);
const Op kArgmin = positionOfExtreme("argmin", Combine::Min);

/// Unlike other reductions, these take an empty list of dimensions to mean none.
Op quantifier(std::string_view name, Combine combine) {
  return {spell({name}, {".dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor",
                         ".dim(Tensor self, int dim, bool keepdim=False) -> Tensor",
                         "(Tensor self) -> Tensor"}),
          {outputDTypes(0, {DType::Bool, DType::U8})},
          [=](Builder &b, const Tensor &self, const std::optional<Ints> &dims, bool keepdim) {
            DType dtype = self.dtype() == DType::U8 ? DType::U8 : DType::Bool;
            auto truth = [&](const Index &at) { return cast(self(at), DType::Bool); };
            if (dims && dims->empty())
              return b.map(self.shape(), dtype, truth);
            return Reduction(self.shape(), dims.value_or(Ints()), keepdim)
                .apply(b, combine, dtype, truth);
          }};
}
const Op kAny = quantifier("any", Combine::Max);
const Op kAll = quantifier("all", Combine::Min);

/// What `torch._check_tensor_all` and its like ask of a tensor.
Op truthOfWhole(std::string_view name, Combine combine) {
  return {concat(name, "(Tensor self) -> Tensor"),
          {dtypes("self", kBool)},
          [=](Builder &b, const Tensor &self) {
            return Reduction(self.shape(), {}, false).apply(b, combine, DType::Bool, self);
          }};
}
const Op kIsAnyTrue = truthOfWhole("_is_any_true", Combine::Max);
const Op kIsAllTrue = truthOfWhole("_is_all_true", Combine::Min);

} // namespace
} // namespace pumice::ops
