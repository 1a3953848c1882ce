// torchvision's operators that cut a region of a picture into bins, and give a value for each.
#include "Spatial/Sampling.h"
#include "pumice/Symbolic/Analysis.h"

#include <array>

namespace pumice::ops {
namespace {

/// Rows, then columns.
template <class T> using PerSide = std::array<T, 2>;

/// The operands that all of them share. A result is [regions, channels, bin rows, bin columns].
class RegionBins {
public:
  /// If it is `positionSensitive`, each bin has input channels of its own.
  RegionBins(Builder &b, const Tensor &input, const Tensor &regions, Number scale, Expr rows,
             Expr columns, bool positionSensitive)
      : b_(b), input_(input), regions_(regions), scale_(scale), bins_{rows, columns},
        channelsPerResult_(positionSensitive ? rows * columns : 1) {
    b.guard(isEqual(regions.size(1), 5), "a region must be a picture's number and 4 coordinates");
    b.guard(isLess(0, min(rows, columns)), "there must be at least one bin");
    b.guard(isLess(0, min(extent(0), extent(1))), "the picture must not be empty");
    b.guard(isEqual(mod(input.size(1), max(channelsPerResult_, 1)), 0),
            "the channels must be a multiple of the bins");
  }

  DType real() const { return computeType(input_.dtype()); }
  Expr count() const { return regions_.size(0); }
  Expr bins(size_t side) const { return bins_[side]; }
  Expr extent(size_t side) const { return input_.size(2 + side); }
  Shape shape() const {
    return {count(), floorDiv(input_.size(1), max(channelsPerResult_, 1)), bins_[0], bins_[1]};
  }

  /// Where the region starts or ends, in the input's pixels.
  Scalar edge(Expr region, size_t side, bool isEnd) const {
    return cast(regions_({region, (isEnd ? 4 : 2) - side}), real()) * scale_.as(real());
  }

  /// The picture and the channel that the result's element `at` is taken from.
  Index plane(const Index &at) const {
    return {b_.checkedIndex(cast(regions_({at[0], 0}), DType::I32), input_.size(0), false),
            channel(at)};
  }
  Tensor channelMap() const {
    return b_.map(shape(), DType::I32,
                  [&](const Index &at) { return Scalar::of(channel(at), DType::I32); });
  }

  /// The largest of an i32 over all regions and bins, as a size that the host reads.
  Expr readLargest(size_t side, Expr limit,
                   const std::function<Scalar(Expr region, Expr bin)> &size) const {
    Tensor largest =
        b_.reduce(Combine::Max, {}, DType::I32, {count(), bins_[side]},
                  [&](const Index &, const Index &inner) { return size(inner[0], inner[1]); });
    return b_.read(max(min(largest({}), Scalar::of(limit, DType::I32)), 1),
                   {1, upperBound(limit).value_or(Interval::kNoUpper)});
  }

private:
  Expr channel(const Index &at) const {
    return channelsPerResult_ == 1 ? at[1] : (at[1] * bins_[0] + at[2]) * bins_[1] + at[3];
  }

  Builder &b_;
  Tensor input_;
  Tensor regions_;
  Number scale_;
  PerSide<Expr> bins_;
  Expr channelsPerResult_;
};

/// A coordinate as an i32. One that is far outside any picture stays so, and does not overflow.
Scalar wholeCoordinate(Scalar x) {
  constexpr double kFarOutside = 1 << 29;
  return cast(min(max(select(isNan(x), 0, x), -kFarOutside), kFarOutside), DType::I32);
}

/// The points along one side at which the bins are sampled. They are computed where they are used,
/// since a table of them would take one more of a kernel's few bindings.
class BinSamples {
public:
  BinSamples(const RegionBins &regions, size_t side, int64_t ratio, bool aligned)
      : regions_(regions), side_(side), ratio_(ratio), aligned_(aligned), most_(ratio) {
    // Adaptive samples lie more than half a pixel apart, which bounds those within the picture.
    if (ratio <= 0)
      most_ = regions.readLargest(side, 2 * regions.extent(side) + 6, [&](Expr region, Expr) {
        return wholeCoordinate(count(region));
      });
  }

  /// No bin has more within the picture.
  Expr most() const { return most_; }
  /// How many a bin has, within the picture or not.
  Scalar count(Expr region) const {
    return ratio_ > 0 ? Scalar::integer(ratio_, regions_.real()) : ceil(binSize(region));
  }
  /// One that does not count lies outside the picture.
  Scalar position(Expr region, Expr bin, Expr number) const {
    constexpr double kOutside = -2;
    Scalar size = binSize(region), sample = Scalar::of(number, regions_.real());
    Scalar start = edge(region, false) + Scalar::of(bin, regions_.real()) * size;
    if (ratio_ <= 0)
      sample = sample + max(floor((-1 - start) * count(region) / size) - 1, 0);
    return select(isLess(sample, count(region)), start + (sample + 0.5) * size / count(region),
                  kOutside);
  }

private:
  Scalar edge(Expr region, bool isEnd) const {
    return regions_.edge(region, side_, isEnd) - (aligned_ ? 0.5 : 0);
  }
  Scalar binSize(Expr region) const {
    Scalar size = edge(region, true) - edge(region, false);
    return (aligned_ ? size : max(size, 1)) / Scalar::of(regions_.bins(side_), regions_.real());
  }

  const RegionBins &regions_;
  size_t side_;
  int64_t ratio_;
  bool aligned_;
  Expr most_;
};

/// Within a pixel of the border, a sample repeats the border.
Taps tapsWithinBorder(Scalar position, Expr extent) {
  Scalar size = Scalar::of(extent, position.type());
  Scalar counts = isAtMost(-1, position) & isAtMost(position, size);
  Scalar clamped = select(counts, min(max(position, 0), size - 1), 0);
  Scalar low = cast(clamped, DType::I32), fraction = clamped - floor(clamped);
  return {{indirectIndex(low, extent), 1 - fraction, counts},
          {indirectIndex(low + 1, extent), fraction, counts}};
}

Tensors alignRegions(Builder &b, const Tensor &input, const RegionBins &regions, int64_t ratio,
                     bool aligned, bool emptyBinsAreZero) {
  PerSide<BinSamples> sides = {BinSamples(regions, 0, ratio, aligned),
                               BinSamples(regions, 1, ratio, aligned)};
  Tensor sums =
      b.reduce(Combine::Sum, regions.shape(), regions.real(), {sides[0].most(), sides[1].most()},
               [&](const Index &at, const Index &sample) {
                 PerSide<Taps> taps;
                 for (size_t side : {0, 1})
                   taps[side] =
                       tapsWithinBorder(sides[side].position(at[0], at[2 + side], sample[side]),
                                        regions.extent(side));
                 return blend(input, regions.plane(at), taps);
               });
  Tensor means = b.map(sums.shape(), input.dtype(), [&](const Index &at) {
    Scalar count = sides[0].count(at[0]) * sides[1].count(at[0]);
    return sums(at) / (emptyBinsAreZero ? max(count, 1) : count);
  });
  return {means, regions.channelMap()};
}

const std::initializer_list<Constraint> kRegionOperands = {
    dtypes("input", kFloats), ranks("input", 4, 4), dtypes("rois", kFloats), ranks("rois", 2, 2)};

const Op kAlignRegions(
    "torchvision::roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, "
    "SymInt pooled_width, int sampling_ratio, bool aligned) -> Tensor",
    kRegionOperands,
    [](Builder &b, const Tensor &input, const Tensor &rois, Number scale, Expr rows, Expr columns,
       int64_t ratio, bool aligned) {
      return alignRegions(b, input, {b, input, rois, scale, rows, columns, false}, ratio, aligned,
                          true)[0];
    });
const Op kAlignRegionsByPosition(
    "torchvision::ps_roi_align(Tensor input, Tensor rois, float spatial_scale, "
    "SymInt pooled_height, SymInt pooled_width, int sampling_ratio) -> (Tensor, Tensor)",
    kRegionOperands,
    [](Builder &b, const Tensor &input, const Tensor &rois, Number scale, Expr rows, Expr columns,
       int64_t ratio) {
      return alignRegions(b, input, {b, input, rois, scale, rows, columns, true}, ratio, true,
                          false);
    });

/// The whole pixels that each bin covers.
class BinPixels {
public:
  /// torchvision's maximum includes a region's last pixel. Its mean leaves out the picture's.
  BinPixels(Builder &b, const Tensor &input, const RegionBins &regions, bool includesEnd)
      : b_(b), input_(input), regions_(regions), includesEnd_(includesEnd) {
    for (size_t side : {0, 1})
      window_.push_back(regions.readLargest(side, regions.extent(side), [&](Expr region, Expr bin) {
        return length(side, region, bin);
      }));
  }

  Scalar area(const Index &at) const { return length(0, at[0], at[2]) * length(1, at[0], at[3]); }

  /// `term` gets the result's index, an element of the bin, and its i32 position in the picture.
  Tensor reduce(Combine combine, DType dtype,
                const std::function<Scalar(const Index &, Scalar, Scalar)> &term) const {
    return b_.reduce(
        combine, regions_.shape(), dtype, window_, [&](const Index &at, const Index &offset) {
          Index source = regions_.plane(at);
          Scalar isWithinBin = Scalar::boolean(true);
          for (size_t side : {0, 1}) {
            Scalar pixel =
                bound(side, at[0], at[2 + side], false) + Scalar::of(offset[side], DType::I32);
            isWithinBin = isWithinBin & isLess(pixel, bound(side, at[0], at[2 + side], true));
            source.push_back(indirectIndex(pixel, regions_.extent(side)));
          }
          Scalar position = Scalar::of(source[2] * regions_.extent(1) + source[3], DType::I32);
          return select(isWithinBin, term(at, input_(source), position),
                        identityOf(combine, dtype));
        });
  }

private:
  /// A bin's first pixel, or the one after its last.
  Scalar bound(size_t side, Expr region, Expr bin, bool isAfter) const {
    auto rounded = [&](Scalar x) { return cast(x, input_.dtype()); };
    auto edge = [&](bool isEnd) {
      // Halves round away from zero.
      Scalar x = rounded(regions_.edge(region, side, isEnd));
      return wholeCoordinate(trunc(x) + trunc(2 * (x - trunc(x))));
    };
    Scalar size = max(edge(true) - edge(false) + (includesEnd_ ? 1 : 0), 1);
    Scalar binSize = rounded(rounded(size) / Scalar::of(regions_.bins(side), regions_.real()));
    Scalar reach = rounded(Scalar::of(bin + (isAfter ? 1 : 0), regions_.real()) * binSize);
    return min(max(edge(false) + cast(isAfter ? ceil(reach) : floor(reach), DType::I32), 0),
               Scalar::of(regions_.extent(side) - (includesEnd_ ? 0 : 1), DType::I32));
  }

  Scalar length(size_t side, Expr region, Expr bin) const {
    return max(bound(side, region, bin, true) - bound(side, region, bin, false), 0);
  }

  Builder &b_;
  Tensor input_;
  const RegionBins &regions_;
  bool includesEnd_;
  Shape window_;
};

Tensors poolRegions(Builder &b, const Tensor &input, const Tensor &rois, Number scale, Expr rows,
                    Expr columns) {
  RegionBins regions(b, input, rois, scale, rows, columns, false);
  BinPixels pixels(b, input, regions, true);
  // Nothing below this wins, and so no NaN.
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  Tensor largest = pixels.reduce(Combine::Max, input.dtype(), [](const Index &, Scalar x, Scalar) {
    return select(isLess(kLowest, x), x, kLowest);
  });
  Scalar nowhere = identityOf(Combine::Min, DType::I32);
  Tensor first =
      pixels.reduce(Combine::Min, DType::I32, [&](const Index &at, Scalar x, Scalar position) {
        return select(isEqual(x, largest(at)) & isLess(kLowest, x), position, nowhere);
      });
  return {
      b.map(largest.shape(), input.dtype(),
            [&](const Index &at) { return select(isEqual(pixels.area(at), 0), 0, largest(at)); }),
      mapElements(b, first, DType::I32, [&](Scalar position) {
        return select(isEqual(position, nowhere), -1, position);
      })};
}
const Op kPoolRegions("torchvision::roi_pool(Tensor input, Tensor rois, float spatial_scale, "
                      "SymInt pooled_height, SymInt pooled_width) -> (Tensor, Tensor)",
                      kRegionOperands, poolRegions);

Tensors poolRegionsByPosition(Builder &b, const Tensor &input, const Tensor &rois, Number scale,
                              Expr rows, Expr columns) {
  RegionBins regions(b, input, rois, scale, rows, columns, true);
  BinPixels pixels(b, input, regions, false);
  Tensor sums = pixels.reduce(Combine::Sum, regions.real(),
                              [](const Index &, Scalar x, Scalar) { return x; });
  return {b.map(sums.shape(), input.dtype(),
                [&](const Index &at) {
                  return sums(at) / cast(max(pixels.area(at), 1), regions.real());
                }),
          regions.channelMap()};
}
const Op kPoolRegionsByPosition(
    "torchvision::ps_roi_pool(Tensor input, Tensor rois, float spatial_scale, "
    "SymInt pooled_height, SymInt pooled_width) -> (Tensor, Tensor)",
    kRegionOperands, poolRegionsByPosition);

} // namespace
} // namespace pumice::ops
