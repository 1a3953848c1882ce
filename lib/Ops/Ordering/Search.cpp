// Operators that place values among sorted ones, or count them.
#include "Indexing/Positions.h"

namespace pumice::ops {
namespace {

Tensor searchSorted(Builder &b, const Tensor &sequence, const Operand &self, bool narrowResult,
                    bool right, const std::optional<std::string> &side, const MaybeTensor &sorter) {
  right = side ? *side == "right" : right;
  size_t rowAxes = sequence.rank() - 1;
  Shape shape = self.shape();
  require(rowAxes == 0 || shape.size() == sequence.rank(), "sorted_sequence has rank ",
          sequence.rank(), " and self ", shape.size());
  for (size_t axis = 0; axis < rowAxes; ++axis)
    sameSize(b, shape[axis], sequence.size(axis));
  DType compared = resultType({sequence, self});
  Expr length = sequence.size(rowAxes);
  return b.map(shape, narrowResult ? DType::I32 : DType::I64, [&](const Index &at) {
    Scalar value = cast(self(at, shape, compared), compared);
    return partitionPoint(length, [&](Expr position) {
      Index place = joined(axesOf(at, 0, rowAxes), {position});
      if (sorter)
        place.back() = b.checkedIndex((*sorter)(place), length, false);
      Scalar boundary = cast(sequence(place), compared);
      // Negated, so that a NaN goes last.
      return right ? ~isLess(value, boundary) : ~isAtMost(value, boundary);
    });
  });
}
const Op kSearchSorted(
    {"searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, "
     "bool right=False, str? side=None, Tensor? sorter=None) -> Tensor",
     "searchsorted.Scalar(Tensor sorted_sequence, Scalar self, *, bool out_int32=False, "
     "bool right=False, str? side=None, Tensor? sorter=None) -> Tensor"},
    {dtypes("sorted_sequence", kNumbers), ranks("sorted_sequence", 1), dtypes("sorter", kIndices)},
    searchSorted);
const Op kBucketize(
    {"bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) "
     "-> Tensor",
     "bucketize.Scalar(Scalar self, Tensor boundaries, *, bool out_int32=False, bool right=False) "
     "-> Tensor"},
    {dtypes("boundaries", kNumbers), ranks("boundaries", 1, 1)},
    [](Builder &b, const Operand &self, const Tensor &boundaries, bool narrowResult, bool right) {
      return searchSorted(b, boundaries, self, narrowResult, right, {}, {});
    });

Tensor extremeOf(Builder &b, Combine which, const Tensor &self) {
  return Reduction(self.shape(), {}, false).apply(b, which, self.dtype(), self);
}

Tensor binCount(Builder &b, const Tensor &self, const MaybeTensor &weights, Expr minimum) {
  // Widened, so that the largest of no bytes is negative too.
  Tensor largest =
      extremeOf(b, Combine::Max, convert(b, self, promoteTypes(self.dtype(), DType::I32)));
  Expr bins = max(b.read(max(largest({}), -1), {.lower = -1}) + 1, minimum);
  DType dtype = DType::I64;
  // Without elements, PyTorch does not look at the weights.
  if (weights && self.numel() != 0) {
    sameSize(b, weights->size(0), self.size(0));
    dtype = weights->dtype() == DType::F32 ? DType::F32 : DType::F64;
  }
  return b.scatter(
      Combine::Sum, {bins}, dtype, [&](const Index &) { return Scalar::integer(0, dtype); },
      self.shape(),
      [&](const Index &at) {
        return Builder::Update{{b.checkedIndex(self(at), bins, false)},
                               weights ? (*weights)(at) : Scalar::integer(1, dtype)};
      });
}
const Op kBinCount("bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor",
                   {dtypes("self", kIntegers), ranks("self", 1, 1), ranks("weights", 1, 1)},
                   binCount);

/// Equal limits stand for those of the data.
Tensor histogram(Builder &b, const Tensor &self, Expr bins, double lowest, double highest) {
  // Only CUDA counts integers, as a mixture of experts that was exported there does.
  if (isInteger(self.dtype()))
    return convert(b, histogram(b, convert(b, self, DType::F32), bins, lowest, highest),
                   self.dtype());
  b.guard(isLess(0, bins), "bins must be positive");
  Scalar low = Scalar::real(lowest, self.dtype());
  Scalar high = Scalar::real(highest, self.dtype());
  if (lowest == highest) {
    Scalar least = extremeOf(b, Combine::Min, self)({});
    Scalar most = extremeOf(b, Combine::Max, self)({});
    low = select(isEqual(least, most), least - 1, least);
    high = select(isEqual(least, most), most + 1, most);
  }
  Tensor counts = b.scatter(
      Combine::Sum, {bins}, DType::I32,
      [](const Index &) { return Scalar::integer(0, DType::I32); }, self.shape(),
      [&](const Index &at) {
        // Rounding at each step moves halves between bins, as it does in PyTorch.
        auto rounded = [&](Scalar x) { return cast(x, self.dtype()); };
        Scalar scaled = rounded(rounded(self(at) - low) * rounded(Scalar::of(bins, low.type())));
        Scalar bin = rounded(scaled / rounded(high - low));
        return Builder::Update{{indirectIndex(cast(floor(bin), DType::I32), bins)},
                               Scalar::integer(1, DType::I32),
                               isAtMost(low, self(at)) & isAtMost(self(at), high)};
      });
  return convert(b, counts, self.dtype());
}
const Op kHistogram("histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor",
                    {dtypes("self", kNumbers)}, histogram);

} // namespace
} // namespace pumice::ops
