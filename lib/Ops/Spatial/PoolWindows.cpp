#include "Spatial/PoolWindows.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::ops {
namespace {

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

} // namespace

Pooling::Pooling(const Tensor &input, std::vector<PoolAxis> axes)
    : input_(input), axes_(std::move(axes)), leading_(input.rank() - axes_.size()),
      shape_(axesOf(input.shape(), 0, leading_)) {
  for (const PoolAxis &axis : axes_) {
    shape_.push_back(axis.count);
    taps_.push_back(axis.taps);
  }
}

Tensor Pooling::largest(Builder &b) const {
  Scalar lowest = identityOf(Combine::Max, input_.dtype());
  return b.reduce(
      Combine::Max, shape_, input_.dtype(), taps_, [&](const Index &at, const Index &tap) {
        return select(holds(hasTap(at, tap)), input_.loadOr(source(at, tap), lowest), lowest);
      });
}

Tensors Pooling::largestWithPositions(Builder &b) const {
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
  return {values, b.map(shape_, DType::I64, [&](const Index &at) {
            Scalar position = max(keys(at), ~keys(at));
            if (std::ranges::any_of(axes_, [](const PoolAxis &axis) { return axis.dilation != 1; }))
              position = select(isEqual(keys(at), identityOf(Combine::Max, DType::I32)),
                                Scalar::of(linearize(firstTapPastPadding(at), plane), DType::I32),
                                position);
            return cast(position, DType::I64);
          })};
}

Tensor Pooling::average(Builder &b, const std::function<Expr(const Index &at)> &divisor) const {
  DType wide = computeType(input_.dtype());
  Tensor sums = b.reduce(Combine::Sum, shape_, wide, taps_, [&](const Index &at, const Index &tap) {
    return select(holds(hasTap(at, tap)), input_.loadOrZero(source(at, tap)), 0);
  });
  b.graph()[sums.id()].keepsPrecision = true;
  return b.map(shape_, input_.dtype(),
               [&](const Index &at) { return sums(at) / Scalar::of(divisor(at), wide); });
}

Expr Pooling::windowSize(const Index &at) const {
  Expr size = 1;
  for (const PoolAxis &axis : axes_)
    size *= axis.length ? axis.length(at) : axis.taps;
  return size;
}

Index Pooling::source(const Index &at, const Index &tap) const {
  Index from = axesOf(at, 0, leading_);
  for (size_t axis = 0; axis < axes_.size(); ++axis)
    from.push_back(axes_[axis].start(at) + tap[axis] * axes_[axis].dilation);
  return from;
}

Index Pooling::firstTapPastPadding(const Index &at) const {
  Index first;
  for (const PoolAxis &axis : axes_)
    first.push_back(axis.firstTapPastPadding(at));
  return first;
}

Expr Pooling::hasTap(const Index &at, const Index &tap) const {
  Expr has = 1;
  for (size_t axis = 0; axis < axes_.size(); ++axis)
    if (axes_[axis].length)
      has = both(has, isLess(tap[axis], axes_[axis].length(at)));
  return has;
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

} // namespace pumice::ops
