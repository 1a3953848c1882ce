// Pooling over a tensor's last axes, with sliding, adaptive or random windows.
#include "Spatial/Geometry.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::ops {
namespace {

/// Where each window of a pooling lies along one axis.
struct PoolAxis {
  Expr count;
  Expr taps;
  Expr dilation = 1;
  /// Of the window with the given index in the result.
  std::function<Expr(const Index &at)> start;
  /// Left out where every window has all of its taps.
  std::function<Expr(const Index &at)> length;

  Expr firstTapPastPadding(const Index &at) const {
    return max(start(at), mod(start(at), dilation));
  }
};

class Pooling {
public:
  Pooling(const Tensor &input, std::vector<PoolAxis> axes)
      : input_(input), axes_(std::move(axes)), leading_(input.rank() - axes_.size()),
        shape_(axesOf(input.shape(), 0, leading_)) {
    for (const PoolAxis &axis : axes_) {
      shape_.push_back(axis.count);
      taps_.push_back(axis.taps);
    }
  }

  Tensor largest(Builder &b) const {
    Scalar lowest = identityOf(Combine::Max, input_.dtype());
    return b.reduce(
        Combine::Max, shape_, input_.dtype(), taps_, [&](const Index &at, const Index &tap) {
          return select(holds(hasTap(at, tap)), input_.loadOr(source(at, tap), lowest), lowest);
        });
  }

  /// The position is that of the first largest element in its plane, or of the last NaN.
  Tensors largestWithPositions(Builder &b) const {
    Tensor values = largest(b);
    Shape plane = axesFrom(input_.shape(), leading_);
    Tensor keys =
        b.reduce(Combine::Max, shape_, DType::I32, taps_, [&](const Index &at, const Index &tap) {
          Index from = source(at, tap);
          Scalar element = input_(from);
          Scalar position = Scalar::of(linearize(axesFrom(from, leading_), plane), DType::I32);
          Scalar wins = holds(both(hasTap(at, tap), isInside(from, input_.shape()))) &
                        (isNan(element) | isEqual(element, values(at)));
          return select(wins, select(isNan(element), position, ~position),
                        identityOf(Combine::Max, DType::I32));
        });
    return {
        values, b.map(shape_, DType::I64, [&](const Index &at) {
          Scalar position = max(keys(at), ~keys(at));
          if (std::ranges::any_of(axes_, [](const PoolAxis &axis) { return axis.dilation != 1; }))
            position =
                select(isEqual(keys(at), identityOf(Combine::Max, DType::I32)),
                       Scalar::of(linearize(firstTapPastPadding(at), plane), DType::I32), position);
          return cast(position, DType::I64);
        })};
  }

  Tensor average(Builder &b, const std::function<Expr(const Index &at)> &divisor) const {
    DType wide = computeType(input_.dtype());
    Tensor sums =
        b.reduce(Combine::Sum, shape_, wide, taps_, [&](const Index &at, const Index &tap) {
          return select(holds(hasTap(at, tap)), input_.loadOrZero(source(at, tap)), 0);
        });
    b.graph()[sums.id()].keepsPrecision = true;
    return b.map(shape_, input_.dtype(),
                 [&](const Index &at) { return sums(at) / Scalar::of(divisor(at), wide); });
  }

  Expr windowSize(const Index &at) const {
    Expr size = 1;
    for (const PoolAxis &axis : axes_)
      size *= axis.length ? axis.length(at) : axis.taps;
    return size;
  }

private:
  Index source(const Index &at, const Index &tap) const {
    Index from = axesOf(at, 0, leading_);
    for (size_t axis = 0; axis < axes_.size(); ++axis)
      from.push_back(axes_[axis].start(at) + tap[axis] * axes_[axis].dilation);
    return from;
  }

  /// What PyTorch gives for a dilated window that steps over the whole input.
  Index firstTapPastPadding(const Index &at) const {
    Index first;
    for (const PoolAxis &axis : axes_)
      first.push_back(axis.firstTapPastPadding(at));
    return first;
  }

  Expr hasTap(const Index &at, const Index &tap) const {
    Expr has = 1;
    for (size_t axis = 0; axis < axes_.size(); ++axis)
      if (axes_[axis].length)
        has = both(has, isLess(tap[axis], axes_[axis].length(at)));
    return has;
  }

  Tensor input_;
  std::vector<PoolAxis> axes_;
  size_t leading_;
  Shape shape_;
  Shape taps_;
};

/// With or without a batch axis.
constexpr Constraint pooledRanks(size_t spatial) { return ranks("self", spatial + 1, spatial + 2); }

std::vector<Slide> poolSlides(Builder &b, size_t spatial, const Shape &kernel, const Shape &stride,
                              const Shape &padding, const Shape &dilation) {
  return slidesOf(b, perAxis(kernel, spatial, "kernel_size"), stride.empty() ? kernel : stride,
                  padding, dilation);
}

/// The same windows, with no more taps than an axis of `size` has room for.
PoolAxis clippedTo(Expr size, const PoolAxis &whole) {
  return {.count = whole.count,
          .taps = min(whole.taps, ceilDiv(size, whole.dilation)),
          .dilation = whole.dilation,
          .start = [=](const Index &at) { return whole.firstTapPastPadding(at); },
          .length =
              [=](const Index &at) {
                return whole.taps - ceilDiv(max(-whole.start(at), 0), whole.dilation);
              }};
}

Pooling slidingWindows(Builder &b, const Tensor &self, const std::vector<Slide> &slides,
                       bool ceilMode) {
  // A window up to this long is cheaper with its idle taps than with a varying number of them.
  constexpr int64_t kShortWindow = 16;
  std::vector<PoolAxis> axes;
  size_t axis = self.rank() - slides.size();
  for (const Slide &slide : slides) {
    Expr size = self.size(axis);
    PoolAxis whole{.count = slide.windowCount(b, size, ceilMode),
                   .taps = slide.kernel,
                   .dilation = slide.dilation,
                   .start = [=](const Index &at) { return slide.source(at[axis], 0); }};
    bool mayDwarfAxis = (ceilMode || slide.before != 0) &&
                        !provablyNonNegative(max(size, kShortWindow) - slide.kernel);
    axes.push_back(mayDwarfAxis ? clippedTo(size, whole) : whole);
    ++axis;
  }
  return {self, axes};
}

Pooling adaptiveWindows(Builder &b, const Tensor &self, const Shape &sizes, bool averages) {
  std::vector<PoolAxis> axes;
  size_t axis = self.rank() - sizes.size();
  for (Expr count : sizes) {
    Expr size = self.size(axis);
    // PyTorch takes a single average for a mean, which may be of nothing.
    b.guard(either(isLess(0, size), averages && count == 1), "a pooled axis must not be empty");
    Expr divisor = max(count, 1);
    Expr whole = divideExactly(size, divisor).value_or(floorDiv(size, divisor));
    Expr rest = size - whole * divisor;
    // Split so that no product of two sizes is formed where one divides the other.
    auto start = [=](const Index &at) {
      return at[axis] * whole + floorDiv(at[axis] * rest, divisor);
    };
    PoolAxis &pooled = axes.emplace_back(PoolAxis{.count = count, .taps = whole, .start = start});
    if (rest != 0) {
      pooled.taps = min(whole + 2, size);
      pooled.length = [=](const Index &at) {
        return (at[axis] + 1) * whole + ceilDiv((at[axis] + 1) * rest, divisor) - start(at);
      };
    }
    ++axis;
  }
  return {self, axes};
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
