// Python numbers that come from tensors, and assertions about them.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

const Op kSize("sym_size.int(Tensor self, int dim) -> SymInt", kMovesElements, {ranks("self", 1)},
               [](Builder &, const Tensor &self, int64_t dim) {
                 return Number{self.size(wrapAxis(dim, self.rank()))};
               });
const Op kNumel("sym_numel(Tensor self) -> SymInt", kMovesElements, {},
                [](Builder &, const Tensor &self) { return Number{self.numel()}; });

Scalar onlyElement(Builder &b, const Tensor &self) {
  b.guard(isEqual(self.numel(), 1), "the tensor must have one element");
  return self(Index(self.rank(), 0));
}

const Op kItem(spell({"item", "_local_scalar_dense"}, {"(Tensor self) -> Scalar"}), {},
               [](Builder &b, const Tensor &self, const Recorded &recorded) {
                 Interval range = isInteger(self.dtype()) ? recorded.range : Interval();
                 return Number{b.read(onlyElement(b, self), range), self.dtype() == DType::Bool};
               });

Results assertThat(Builder &b, const Operand &condition,
                   const std::optional<std::string> &message) {
  Expr value = condition.number().value_or(Number()).value;
  if (const MaybeTensor &tensor = condition.tensor())
    value = b.read(cast(onlyElement(b, *tensor), DType::Bool));
  b.guard(negation(isEqual(value, 0)), message.value_or("an assertion of the model must hold"));
  return {};
}
const Op kAssert({"_assert_scalar(Scalar self, str assert_msg) -> ()",
                  "_assert_async.msg(Tensor self, str assert_msg) -> ()",
                  "_assert_async(Tensor self) -> ()"},
                 {}, assertThat);

Results constrainRange(Builder &b, Expr size, std::optional<Expr> lowest,
                       std::optional<Expr> highest) {
  if (lowest)
    b.guard(isAtMost(*lowest, size), concat(size, " must be at least ", *lowest));
  if (highest)
    b.guard(isAtMost(size, *highest), concat(size, " must be at most ", *highest));
  return {};
}
const Op kConstrainRange("sym_constrain_range(Scalar size, *, int? min=None, int? max=None) -> ()",
                         {}, constrainRange);
const Op kConstrainSize(
    "sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None) -> ()", {},
    [](Builder &b, Expr size, std::optional<Expr> lowest, std::optional<Expr> highest) {
      return constrainRange(b, size, lowest.value_or(0), highest);
    });

/// Strides, devices and layouts mean nothing to a program.
Results assertMetadata(Builder &b, const Tensor &self, const std::optional<Shape> &sizes,
                       const Argument & /*stride*/, std::optional<DType> dtype) {
  require(dtype.value_or(self.dtype()) == self.dtype(), "it asserts another dtype than ",
          self.dtype());
  require(!sizes || sizes->size() == self.rank(), "it asserts another rank than ", self.rank());
  for (size_t axis = 0; sizes && axis < self.rank(); ++axis)
    sameSize(b, self.size(axis), (*sizes)[axis]);
  return {};
}
const Op
    kAssertMetadata("_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, "
                    "ScalarType? dtype=None, *, Device? device=None, Layout? layout=None) -> ()",
                    kMovesElements, {}, assertMetadata);

} // namespace
} // namespace pumice::ops
