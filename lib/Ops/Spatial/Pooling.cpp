// Pooling over a tensor's last axes, with sliding, adaptive or random windows.
#include "Spatial/PoolWindows.h"

namespace pumice::ops {
namespace {

/// With or without a batch axis.
constexpr Constraint pooledRanks(size_t spatial) { return ranks("self", spatial + 1, spatial + 2); }

std::vector<Slide> poolSlides(Builder &b, size_t spatial, const Shape &kernel, const Shape &stride,
                              const Shape &padding, const Shape &dilation) {
  return slidesOf(b, perAxis(kernel, spatial, "kernel_size"), stride.empty() ? kernel : stride,
                  padding, dilation);
}

auto maxPool(size_t spatial, bool withPositions) {
  return [=](Builder &b, const Tensor &self, const Shape &kernel, const Shape &stride,
             const Shape &padding, const Shape &dilation, bool ceilMode) {
    Pooling pooling = slidingWindows(
        b, self, poolSlides(b, spatial, kernel, stride, padding, dilation), ceilMode);
    return withPositions ? pooling.largestWithPositions(b) : Tensors{pooling.largest(b)};
  };
}
const Op kMaxPool1d("max_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], "
                    "int[1] padding=0, int[1] dilation=1, bool ceil_mode=False) -> Tensor",
                    {dtypes("self", kNumbers), pooledRanks(1)}, maxPool(1, false));
const Op kMaxPool2d("max_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], "
                    "int[2] padding=0, int[2] dilation=1, bool ceil_mode=False) -> Tensor",
                    {dtypes("self", kNumbers), pooledRanks(2)}, maxPool(2, false));
const Op kMaxPool3d("max_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], "
                    "int[3] padding=0, int[3] dilation=1, bool ceil_mode=False) -> Tensor",
                    {dtypes("self", kNumbers), pooledRanks(3)}, maxPool(3, false));
const Op kMaxPool1dWithIndices(
    "max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, "
    "int[1] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
    {dtypes("self", kNumbers), pooledRanks(1)}, maxPool(1, true));
const Op kMaxPool2dWithIndices(
    "max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, "
    "int[2] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
    {dtypes("self", kNumbers), pooledRanks(2)}, maxPool(2, true));
const Op kMaxPool3dWithIndices(
    "max_pool3d_with_indices(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, "
    "int[3] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
    {dtypes("self", kNumbers), pooledRanks(3)}, maxPool(3, true));

auto averagePool(size_t spatial) {
  return [=](Builder &b, const Tensor &self, const Shape &kernel, const Shape &stride,
             const Shape &padding, bool ceilMode, bool countsPadding, std::optional<Expr> divisor) {
    std::vector<Slide> slides = poolSlides(b, spatial, kernel, stride, padding, {1});
    return slidingWindows(b, self, slides, ceilMode).average(b, [&](const Index &at) {
      Expr counted = 1;
      size_t axis = self.rank() - spatial;
      for (const Slide &slide : slides) {
        Expr margin = countsPadding ? slide.before : 0;
        Expr start = slide.source(at[axis], 0);
        Expr clipped = min(start + slide.kernel, self.size(axis) + margin) - max(start, -margin);
        counted *= !ceilMode && margin == slide.before ? slide.kernel : clipped;
        ++axis;
      }
      return divisor.value_or(counted);
    });
  };
}
constexpr DTypeSet kAveragedDTypes = kFloats | DTypeSet{DType::I64};
const Op
    kAvgPool1d("avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0, "
               "bool ceil_mode=False, bool count_include_pad=True) -> Tensor",
               {dtypes("self", kAveragedDTypes), pooledRanks(1)},
               [](Builder &b, const Tensor &self, const Shape &kernel, const Shape &stride,
                  const Shape &padding, bool ceilMode, bool countsPadding) {
                 return averagePool(1)(b, self, kernel, stride, padding, ceilMode, countsPadding,
                                       {});
               });
const Op kAvgPool2d(
    "avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, "
    "bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor",
    {dtypes("self", kAveragedDTypes), pooledRanks(2)}, averagePool(2));
const Op kAvgPool3d(
    "avg_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, "
    "bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor",
    {dtypes("self", kAveragedDTypes), pooledRanks(3)}, averagePool(3));

auto adaptiveAveragePool(size_t spatial) {
  return [=](Builder &b, const Tensor &self, const Shape &sizes) {
    Pooling pooling = adaptiveWindows(b, self, perAxis(sizes, spatial, "output_size"), true);
    return pooling.average(b, [&](const Index &at) { return pooling.windowSize(at); });
  };
}
const Op kAdaptiveAvgPool1d("adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor",
                            {dtypes("self", kFloats), pooledRanks(1)}, adaptiveAveragePool(1));
const Op kAdaptiveAvgPool2d({"adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor",
                             "_adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor"},
                            {dtypes("self", kFloats), pooledRanks(2)}, adaptiveAveragePool(2));
const Op kAdaptiveAvgPool3d({"adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor",
                             "_adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor"},
                            {dtypes("self", kFloats), pooledRanks(3)}, adaptiveAveragePool(3));

auto adaptiveMaxPool(size_t spatial) {
  return [=](Builder &b, const Tensor &self, const Shape &sizes) {
    return adaptiveWindows(b, self, perAxis(sizes, spatial, "output_size"), false)
        .largestWithPositions(b);
  };
}
const Op
    kAdaptiveMaxPool1d("adaptive_max_pool1d(Tensor self, int[1] output_size) -> (Tensor, Tensor)",
                       {dtypes("self", kFloats), pooledRanks(1)}, adaptiveMaxPool(1));
const Op
    kAdaptiveMaxPool2d("adaptive_max_pool2d(Tensor self, int[2] output_size) -> (Tensor, Tensor)",
                       {dtypes("self", kFloats), pooledRanks(2)}, adaptiveMaxPool(2));
const Op
    kAdaptiveMaxPool3d("adaptive_max_pool3d(Tensor self, int[3] output_size) -> (Tensor, Tensor)",
                       {dtypes("self", kFloats), pooledRanks(3)}, adaptiveMaxPool(3));

/// Each plane's windows are placed by its own samples, one for each axis.
auto fractionalMaxPool(size_t spatial) {
  return [=](Builder &b, const Tensor &self, const Shape &kernel, const Shape &sizes,
             const Tensor &samples) {
    size_t leading = self.rank() - spatial;
    std::vector<PoolAxis> axes;
    for (size_t axis = 0; axis < spatial; ++axis) {
      Expr count = perAxis(sizes, spatial, "output_size")[axis];
      Expr taps = perAxis(kernel, spatial, "kernel_size")[axis];
      Expr last = self.size(leading + axis) - taps;
      b.guard(isAtMost(count - 1, last), "the input is too small for the output size");
      // In two dimensions the samples are listed width first.
      size_t column = spatial == 2 ? 1 - axis : axis;
      axes.push_back({.count = count, .taps = taps, .start = [=](const Index &at) {
                        Scalar sample =
                            samples({leading == 2 ? at[0] : 0, at[leading - 1], column});
                        Scalar step = Scalar::of(trueDiv(last, max(count - 1, 1)), sample.type());
                        Scalar window = Scalar::of(at[leading + axis], sample.type());
                        Scalar start = trunc((window + sample) * step) - trunc(sample * step);
                        return select(isEqual(at[leading + axis], count - 1), last,
                                      indirectIndex(cast(start, DType::I32), last + 1));
                      }});
    }
    return Pooling(self, axes).largestWithPositions(b);
  };
}
const Op kFractionalMaxPool2d("fractional_max_pool2d(Tensor self, int[2] kernel_size, "
                              "int[2] output_size, Tensor random_samples) -> (Tensor, Tensor)",
                              {dtypes("self", kFloats), pooledRanks(2),
                               dtypes("random_samples", kFloats), ranks("random_samples", 3, 3)},
                              fractionalMaxPool(2));
const Op kFractionalMaxPool3d("fractional_max_pool3d(Tensor self, int[3] kernel_size, "
                              "int[3] output_size, Tensor random_samples) -> (Tensor, Tensor)",
                              {dtypes("self", kFloats), pooledRanks(3),
                               dtypes("random_samples", kFloats), ranks("random_samples", 3, 3)},
                              fractionalMaxPool(3));

Tensor maxUnpool(Builder &b, const Tensor &self, const Tensor &indices, const Shape &sizes) {
  require(self.rank() > sizes.size(), "self has rank ", self.rank());
  guardBroadcast(b, indices.shape(), self.shape());
  size_t leading = self.rank() - sizes.size();
  Shape planes = axesOf(self.shape(), 0, leading);
  Tensor flat = b.scatter(
      Combine::Replace, joined(planes, {product(sizes)}), self.dtype(),
      [&](const Index &) { return Scalar::integer(0, self.dtype()); }, self.shape(),
      [&](const Index &at) {
        Expr position = b.checkedIndex(indices(at), product(sizes), false);
        return Builder::Update{joined(axesOf(at, 0, leading), {position}), self(at)};
      });
  return reshape(b, flat, joined(planes, sizes));
}
const Op kMaxUnpool({"max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor",
                     "max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, "
                     "int[3] stride, int[3] padding) -> Tensor"},
                    {dtypes("self", kFloats), dtypes("indices", kIndices), ranks("self", 3, 5)},
                    maxUnpool);

} // namespace
} // namespace pumice::ops
