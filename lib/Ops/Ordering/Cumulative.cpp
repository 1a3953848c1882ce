// Running sums, products and extremes.
#include "Indexing/Positions.h"

namespace pumice::ops {
namespace {

auto runningTotal(Combine combine) {
  return [=](Builder &b, const Tensor &self, int64_t dim, std::optional<DType> given) {
    DType dtype = given.value_or(sumType(self.dtype()));
    if (self.rank() == 0)
      return convert(b, self, dtype);
    return b.scan(combine, self.shape(), dtype, wrapAxis(dim, self.rank()),
                  [&](const Index &at) { return cast(self(at), dtype); });
  };
}
const Op kCumsum("cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", kIsLinear,
                 {outputDTypes(0, kNumbers)}, runningTotal(Combine::Sum));
const Op kCumprod("cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
                  {outputDTypes(0, kNumbers)}, runningTotal(Combine::Product));

/// Of equal extremes, the position of the latest is given.
auto runningExtreme(Combine combine) {
  return [=](Builder &b, const Tensor &self, int64_t dim) -> Tensors {
    if (self.rank() == 0)
      return {self, full(b, {}, DType::I64, {})};
    size_t axis = wrapAxis(dim, self.rank());
    Tensor values = b.scan(combine, self.shape(), self.dtype(), axis, self);
    return {values, b.scan(Combine::Max, self.shape(), DType::I64, axis, [&](const Index &at) {
              return select(isNan(self(at)) | isEqual(self(at), values(at)),
                            Scalar::of(at[axis], DType::I32), 0);
            })};
  };
}
const Op kCummax("cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)", {},
                 runningExtreme(Combine::Max));
const Op kCummin("cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)", {},
                 runningExtreme(Combine::Min));

/// No single shift keeps every prefix's exponentials in range, so spans are joined pairwise, each
/// pass doubling their length.
Tensor runningLogSumExp(Builder &b, const Tensor &self, int64_t dim) {
  if (self.rank() == 0)
    return self;
  size_t axis = wrapAxis(dim, self.rank());
  DType wide = computeType(self.dtype());
  Tensor spans = convert(b, self, wide);
  for (int pass = 0; pass < halvingsOf(self.size(axis) - 1); ++pass) {
    // A pass that only longer axes need must not make an offset too large for a kernel.
    Expr distance = min(int64_t{1} << pass, self.size(axis));
    spans = b.map(self.shape(), wide, [&](const Index &at) {
      Scalar later = spans(at);
      Scalar earlier = spans.loadOr(replaced(at, axis, at[axis] - distance), -infinityLike(later));
      Scalar larger = max(earlier, later);
      return select(isInfinite(larger), larger, larger + log1p(exp(-abs(earlier - later))));
    });
  }
  return convert(b, spans, self.dtype());
}
const Op kLogCumsumExp({"logcumsumexp(Tensor self, int dim) -> Tensor",
                        "_logcumsumexp(Tensor self, int dim) -> Tensor"},
                       {dtypes("self", kFloats)}, runningLogSumExp);

/// `x` gives the sample points, or their constant spacing.
Tensor runningTrapezoid(Builder &b, const Tensor &y, const Operand &x, int64_t dim) {
  size_t axis = wrapAxis(dim, y.rank());
  auto heads = [&](const Tensor &t) { return slice(b, t, static_cast<int64_t>(axis), 0, -1); };
  auto tails = [&](const Tensor &t) { return slice(b, t, static_cast<int64_t>(axis), 1, {}); };
  Operand widths = x;
  if (const MaybeTensor &points = x.tensor()) {
    require(points->rank() <= y.rank(), "x has rank ", points->rank(), " and y ", y.rank());
    Shape ones(y.rank(), 1);
    Tensor aligned =
        reshape(b, *points,
                points->rank() == 1 ? replaced(ones, axis, points->size(0))
                                    : joined(axesFrom(ones, points->rank()), points->shape()));
    widths = pointwise(b, {tails(aligned), heads(aligned)}, aligned.dtype(), aligned.dtype(),
                       [](const Scalars &ends) { return ends[0] - ends[1]; });
  }
  DType dtype = floatingType(resultType({y, widths}));
  Tensor areas = pointwise(b, {heads(y), tails(y), widths}, dtype, dtype, [](const Scalars &parts) {
    return (parts[0] + parts[1]) * parts[2] * 0.5;
  });
  return b.scan(Combine::Sum, areas.shape(), dtype, axis, areas);
}
const Op
    kRunningTrapezoid({"cumulative_trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor",
                       "cumulative_trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor"},
                      {dtypes("y", kWideNumbers), dtypes("x", kWideNumbers), ranks("y", 1)},
                      runningTrapezoid);

} // namespace
} // namespace pumice::ops
