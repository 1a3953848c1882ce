// Sampling at coordinates that a tensor gives, and the grids of affine maps.
#include "Spatial/Sampling.h"

namespace pumice::ops {
namespace {

// Numbered as in PyTorch.
enum class GridFilter : uint8_t { Linear, Nearest, Cubic };
enum class GridBorder : uint8_t { Zeros, Repeat, Reflect };

struct GridAxis {
  Expr size;
  GridBorder border;
  bool alignCorners;
  bool isOfVolume;

  /// From [-1, 1] to elements.
  Scalar toPosition(Scalar coordinate) const {
    if (alignCorners)
      return (coordinate + 1) * Scalar::of(trueDiv(size - 1, 2), coordinate.type());
    Scalar half = Scalar::of(trueDiv(size, 2), coordinate.type());
    // PyTorch's kernel for volumes fuses nothing.
    return isOfVolume ? (coordinate + 1) * half - 0.5 : centredPosition(coordinate + 1, half, size);
  }

  Scalar withinBorder(Scalar position) const {
    if (border == GridBorder::Zeros)
      return position;
    if (border == GridBorder::Reflect) {
      double edge = alignCorners ? 0 : -0.5;
      Scalar period = Scalar::of(2 * (alignCorners ? max(size - 1, 1) : size), position.type());
      Scalar phase = abs(position - edge) % period;
      position = min(phase, period - phase) + edge;
    }
    // PyTorch moves a NaN to the last element of a volume, and to the first of a plane.
    Scalar last = Scalar::of(size - 1, position.type());
    return isOfVolume ? max(select(isLess(position, last), position, last), 0)
                      : min(select(isLess(0, position), position, 0), last);
  }

  Tap tapAt(Scalar position, Scalar weight) const {
    return {indirectIndex(cast(position, DType::I32), size), weight,
            isAtMost(0, position) & isLess(position, Scalar::of(size, position.type()))};
  }

  Taps taps(Scalar coordinate, GridFilter filter) const {
    bool cubic = filter == GridFilter::Cubic;
    // A cubic filter applies the border to each tap, and the others to the point itself.
    Scalar position = cubic ? toPosition(coordinate) : withinBorder(toPosition(coordinate));
    if (filter == GridFilter::Nearest)
      return {tapAt(round(position), Scalar::real(1, position.type()))};
    Taps result;
    int offset = cubic ? -1 : 0;
    for (Scalar weight : neighbourWeights(position - floor(position), cubic)) {
      Scalar neighbour = floor(position) + offset++;
      result.push_back(tapAt(cubic ? withinBorder(neighbour) : neighbour, weight));
    }
    return result;
  }
};

Tensor sampleGrid(Builder &b, const Tensor &input, const Tensor &grid, int64_t filter,
                  int64_t border, bool alignCorners) {
  require(filter >= 0 && filter <= 2, "interpolation_mode is ", filter);
  require(border >= 0 && border <= 2, "padding_mode is ", border);
  require(grid.rank() == input.rank(), "grid has rank ", grid.rank(), " and input ", input.rank());
  size_t spatial = input.rank() - 2;
  sameSize(b, grid.shape().back(), spatial);
  Shape shape = joined({sameSize(b, input.size(0), grid.size(0)), input.size(1)},
                       axesOf(grid.shape(), 1, spatial + 1));
  return b.map(shape, input.dtype(), [&](const Index &at) {
    std::vector<Taps> axes;
    for (size_t axis = 0; axis < spatial; ++axis) {
      GridAxis along{input.size(axis + 2), static_cast<GridBorder>(border), alignCorners,
                     spatial == 3};
      b.guard(isLess(0, along.size), "a sampled axis must not be empty");
      Scalar coordinate = grid(joined(erased(at, 1), {spatial - 1 - axis}));
      axes.push_back(along.taps(cast(coordinate, computeType(input.dtype())),
                                static_cast<GridFilter>(filter)));
      // In a volume, PyTorch gives 0 at a coordinate that is not finite. In a plane it gives NaN.
      if (along.isOfVolume)
        for (Tap &tap : axes.back())
          tap.weight = select(tap.isInside, tap.weight, 0);
    }
    return blend(input, {at[0], at[1]}, axes);
  });
}
const Op kGridSampler({"grid_sampler(Tensor input, Tensor grid, int interpolation_mode, "
                       "int padding_mode, bool align_corners) -> Tensor",
                       "grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, "
                       "int padding_mode, bool align_corners) -> Tensor",
                       "grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, "
                       "int padding_mode, bool align_corners) -> Tensor"},
                      {dtypes("input", kFloats), dtypes("grid", kFloats), ranks("input", 4, 5)},
                      sampleGrid);

Tensor affineGrid(Builder &b, const Tensor &theta, const Shape &size, bool alignCorners) {
  require(size.size() == 4 || size.size() == 5, "size has ", size.size(), " items, not 4 or 5");
  size_t spatial = size.size() - 2;
  sameSize(b, theta.size(2), spatial + 1);
  Shape shape = joined(erased(size, 1), {sameSize(b, theta.size(1), spatial)});
  shape[0] = sameSize(b, size[0], theta.size(0));
  return b.map(shape, theta.dtype(), [&](const Index &at) {
    Scalar sum = theta({at[0], at.back(), spatial});
    for (size_t axis = 1; axis <= spatial; ++axis) {
      Expr span = max(alignCorners ? shape[axis] - 1 : shape[axis], 1);
      Scalar coordinate =
          Scalar::of(2 * at[axis] + 1 - shape[axis], sum.type()) / Scalar::of(span, sum.type());
      sum = sum + coordinate * theta({at[0], at.back(), spatial - axis});
    }
    return sum;
  });
}
const Op
    kAffineGrid("affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
                {dtypes("theta", kFloats), ranks("theta", 3, 3)}, affineGrid);

} // namespace
} // namespace pumice::ops
