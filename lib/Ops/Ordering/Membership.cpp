#include "Ordering/Sorted.h"

namespace pumice::ops {
namespace {

/// A list no longer than this costs less to go through than to sort.
constexpr int64_t kLongestUnsorted = 64;

Tensor isAmong(Builder &b, const Operand &elements, const Operand &candidates, bool /*unique*/,
               bool invert) {
  DType dtype = resultType({elements, candidates});
  Shape shape = elements.shape();
  Tensor list = flatten(b, toTensor(b, candidates, dtype));
  if (Expr length = list.size(0); length.range().upper > kLongestUnsorted) {
    Tensor sorted = b.map(list.shape(), dtype, Sorted(b, list, 0));
    return b.map(shape, DType::Bool, [&](const Index &at) {
      Scalar element = elements(at, shape, dtype);
      Scalar place = partitionPoint(
          length, [&](Expr position) { return isLess(sorted({position}), element); });
      Scalar matches =
          holds(isLess(0, length)) & isEqual(sorted({indirectIndex(place, length)}), element);
      return invert ? ~matches : matches;
    });
  }
  return b.reduce(invert ? Combine::Min : Combine::Max, shape, DType::Bool, list.shape(),
                  [&](const Index &at, const Index &inner) {
                    Scalar matches = isEqual(elements(at, shape, dtype), list(inner));
                    return invert ? ~matches : matches;
                  });
}
const Op kIsIn(spell({"isin.Tensor_Tensor(Tensor elements, Tensor test_elements",
                      "isin.Tensor_Scalar(Tensor elements, Scalar test_element",
                      "isin.Scalar_Tensor(Scalar element, Tensor test_elements"},
                     {", *, bool assume_unique=False, bool invert=False) -> Tensor"}),
               {outputDTypes(0, kBool)}, isAmong);

} // namespace
} // namespace pumice::ops
