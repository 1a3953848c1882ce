// The modes of torch.nn.functional.interpolate.
#include "Spatial/Resize.h"

#include <cmath>

namespace pumice::ops {

Expr ResizedAxis::step() const {
  if (alignCorners)
    return select(isLess(1, output), trueDiv(input - 1, max(output - 1, 1)), Expr::real(0));
  return factor ? trueDiv(1, *factor) : trueDiv(input, output);
}

Taps ResizedAxis::neighbours(Expr at, bool cubic, DType real) const {
  // The linear modes leave an axis alone if its size stays, whatever the factor.
  Scalar scale =
      Scalar::of(cubic ? step() : select(isEqual(input, output), Expr::real(1), step()), real);
  Scalar position = alignCorners ? scale * Scalar::of(at, real)
                                 : centredPosition(Scalar::of(at, real) + 0.5, scale, input);
  if (!cubic)
    position = max(position, 0);
  Scalar base = min(floor(position), Scalar::of(input - 1, real));
  Taps taps;
  int offset = cubic ? -1 : 0;
  for (Scalar weight : neighbourWeights(min(position - base, 1), cubic))
    taps.push_back({indirectIndex(cast(base, DType::I32) + offset++, input), weight});
  if (!cubic)
    taps.back().isInside = ~holds(isEqual(input, output));
  return taps;
}

namespace {

using Resizer = std::function<Tensor(Builder &, const Tensor &, const ResizedAxes &)>;

Expr scaledSize(Expr size, Expr factor) {
  std::optional<double> known = toReal(factor).realConstant();
  require(!known || std::abs(*known) < 0x1p40, "a scale factor of ", factor, " is too large");
  if (known && *known == std::floor(*known))
    return size * static_cast<int64_t>(*known);
  return Expr::apply(ExprKind::Trunc, {toReal(size) * toReal(factor)});
}

ResizedAxes resizedAxes(Builder &b, const Tensor &input, const Shape &sizes, const Shape &factors,
                        bool alignCorners) {
  size_t spatial = input.rank() - 2;
  require((sizes.empty() ? factors.size() : sizes.size()) == spatial, "the input has ", spatial,
          " spatial axes, for ", sizes.size(), " sizes and ", factors.size(), " factors");
  ResizedAxes axes;
  for (size_t axis = 0; axis < spatial; ++axis) {
    Expr size = input.size(axis + 2);
    axes.push_back({.input = size,
                    .output = sizes.empty() ? scaledSize(size, factors[axis]) : sizes[axis],
                    .alignCorners = alignCorners});
    if (factors.size() == spatial)
      axes.back().factor = toReal(factors[axis]);
    b.guard(isLess(0, min(size, axes.back().output)), "a resized axis must not be empty");
  }
  return axes;
}

Shape resizedShape(const Tensor &input, const ResizedAxes &axes) {
  Shape shape = axesOf(input.shape(), 0, 2);
  for (const ResizedAxis &axis : axes)
    shape.push_back(axis.output);
  return shape;
}

/// PyTorch rounds the position to single precision, so that is needed to pick the same source.
Expr nearestSource(const ResizedAxis &axis, Expr at, bool exact, DType real, Expr hasSecondKernel) {
  constexpr int64_t kLargestExactFactor = 64;
  for (int64_t factor = 1; factor <= kLargestExactFactor; factor *= 2)
    if (axis.output == axis.input * factor &&
        axis.factor.value_or(toReal(factor)) == toReal(factor))
      return floorDiv(at, factor);
  Expr step = axis.step();
  if (!exact && axis.factor)
    step = select(both(hasSecondKernel, either(isEqual(axis.output, axis.input),
                                               isEqual(axis.output, 2 * axis.input))),
                  trueDiv(axis.input, axis.output), step);
  auto positionIn = [&](DType type) {
    return cast((Scalar::of(at, type) + (exact ? 0.5 : 0)) * Scalar::of(step, type), DType::F32);
  };
  Scalar position = positionIn(DType::F32);
  if (real == DType::F64)
    position = select(holds(hasSecondKernel), position, positionIn(real));
  return indirectIndex(cast(floor(position), DType::I32), axis.input);
}

Tensor nearest(Builder &b, const Tensor &input, const ResizedAxes &axes, bool exact,
               const Recorded &recorded) {
  // For small pictures, and for many channels that lie last, PyTorch has a second kernel. It takes
  // a nearly whole factor for a whole one, and never uses double precision.
  Expr hasSecondKernel =
      either(axes.size() == 2 ? isAtMost(axes[0].output + axes[1].output, 128) : 0,
             recorded.isChannelsLast ? isLess(3, input.size(1)) : 0);
  return view(b, input, resizedShape(input, axes), [&](Index at) {
    for (size_t axis = 0; axis < axes.size(); ++axis)
      at[axis + 2] = nearestSource(axes[axis], at[axis + 2], exact, input.dtype(), hasSecondKernel);
    return at;
  });
}

Resizer filtered(ResizeFilter filter, bool antialias) {
  return [=](Builder &b, const Tensor &input, const ResizedAxes &axes) {
    if (antialias || input.dtype() == DType::U8)
      return resizeSeparably(b, input, axes, filter, antialias);
    return b.map(resizedShape(input, axes), input.dtype(), [&](const Index &at) {
      std::vector<Taps> taps;
      for (size_t axis = 0; axis < axes.size(); ++axis)
        taps.push_back(axes[axis].neighbours(at[axis + 2], filter == ResizeFilter::Cubic,
                                             computeType(input.dtype())));
      return blend(input, {at[0], at[1]}, taps);
    });
  };
}

// Each mode has an overload with a list of factors, and one with a factor for each axis.

using Factor = std::optional<Expr>;

Shape givenFactors(std::initializer_list<Factor> factors) {
  Shape given;
  for (const Factor &factor : factors)
    if (factor)
      given.push_back(*factor);
  return given;
}

auto withFactorList(const Resizer &resize) {
  return [=](Builder &b, const Tensor &input, const Shape &sizes, bool alignCorners,
             const Shape &factors) {
    return resize(b, input, resizedAxes(b, input, sizes, factors, alignCorners));
  };
}

auto withTwoFactors(const Resizer &resize) {
  return [=](Builder &b, const Tensor &self, const Shape &sizes, bool alignCorners, Factor height,
             Factor width) {
    return withFactorList(resize)(b, self, sizes, alignCorners, givenFactors({height, width}));
  };
}

auto nearestWithFactorList(bool exact) {
  return [=](Builder &b, const Tensor &input, const Shape &sizes, const Shape &factors,
             const Recorded &recorded) {
    return nearest(b, input, resizedAxes(b, input, sizes, factors, false), exact, recorded);
  };
}

auto nearestWithFactors(bool exact) {
  return [=](Builder &b, const Tensor &self, const Shape &sizes, Factor depth, Factor height,
             Factor width, const Recorded &recorded) {
    return nearestWithFactorList(exact)(b, self, sizes, givenFactors({depth, height, width}),
                                        recorded);
  };
}

constexpr DTypeSet kPixels = kFloats | DTypeSet{DType::U8};

const Op kNearestList(
    {"upsample_nearest1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) "
     "-> Tensor",
     "upsample_nearest2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) "
     "-> Tensor",
     "upsample_nearest3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) "
     "-> Tensor"},
    {ranks("input", 3, 5)}, nearestWithFactorList(false));
const Op kNearestExactList(
    {"_upsample_nearest_exact1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) "
     "-> Tensor",
     "_upsample_nearest_exact2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) "
     "-> Tensor",
     "_upsample_nearest_exact3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) "
     "-> Tensor"},
    {ranks("input", 3, 5)}, nearestWithFactorList(true));
const Op kNearest(
    {"upsample_nearest3d(Tensor self, SymInt[3] output_size, float? scales_d=None, "
     "float? scales_h=None, float? scales_w=None) -> Tensor",
     "upsample_nearest2d(Tensor self, SymInt[2] output_size, float? scales_h=None, "
     "float? scales_w=None) -> Tensor",
     "upsample_nearest1d(Tensor self, SymInt[1] output_size, float? scales=None) -> Tensor"},
    {ranks("self", 3, 5)}, nearestWithFactors(false));
const Op kNearestExact(
    {"_upsample_nearest_exact3d(Tensor self, SymInt[3] output_size, float? scales_d=None, "
     "float? scales_h=None, float? scales_w=None) -> Tensor",
     "_upsample_nearest_exact2d(Tensor self, SymInt[2] output_size, float? scales_h=None, "
     "float? scales_w=None) -> Tensor",
     "_upsample_nearest_exact1d(Tensor self, SymInt[1] output_size, float? scales=None) -> Tensor"},
    {ranks("self", 3, 5)}, nearestWithFactors(true));

const Op kLinearList({"upsample_linear1d.vec(Tensor input, SymInt[]? output_size, "
                      "bool align_corners, float[]? scale_factors) -> Tensor",
                      "upsample_bilinear2d.vec(Tensor input, SymInt[]? output_size, "
                      "bool align_corners, float[]? scale_factors) -> Tensor",
                      "upsample_trilinear3d.vec(Tensor input, SymInt[]? output_size, "
                      "bool align_corners, float[]? scale_factors) -> Tensor"},
                     {dtypes("input", kPixels), ranks("input", 3, 5)},
                     withFactorList(filtered(ResizeFilter::Linear, false)));
const Op
    kLinearResize({"upsample_trilinear3d(Tensor self, SymInt[3] output_size, bool align_corners, "
                   "float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor",
                   "upsample_bilinear2d(Tensor self, SymInt[2] output_size, bool align_corners, "
                   "float? scales_h=None, float? scales_w=None) -> Tensor",
                   "upsample_linear1d(Tensor self, SymInt[1] output_size, bool align_corners, "
                   "float? scales=None) -> Tensor"},
                  {dtypes("self", kPixels), ranks("self", 3, 5)},
                  [](Builder &b, const Tensor &self, const Shape &sizes, bool alignCorners,
                     Factor depth, Factor height, Factor width) {
                    return withFactorList(filtered(ResizeFilter::Linear, false))(
                        b, self, sizes, alignCorners, givenFactors({depth, height, width}));
                  });

const std::initializer_list<Constraint> kImageInput = {dtypes("input", kPixels),
                                                       ranks("input", 4, 4)};
const std::initializer_list<Constraint> kImageSelf = {dtypes("self", kPixels), ranks("self", 4, 4)};

const Op kCubicList("upsample_bicubic2d.vec(Tensor input, SymInt[]? output_size, "
                    "bool align_corners, float[]? scale_factors) -> Tensor",
                    kImageInput, withFactorList(filtered(ResizeFilter::Cubic, false)));
const Op kCubic("upsample_bicubic2d(Tensor self, SymInt[2] output_size, bool align_corners, "
                "float? scales_h=None, float? scales_w=None) -> Tensor",
                kImageSelf, withTwoFactors(filtered(ResizeFilter::Cubic, false)));
const Op kSmoothLinearList("_upsample_bilinear2d_aa.vec(Tensor input, SymInt[]? output_size, "
                           "bool align_corners, float[]? scale_factors) -> Tensor",
                           kImageInput, withFactorList(filtered(ResizeFilter::Linear, true)));
const Op kSmoothLinear("_upsample_bilinear2d_aa(Tensor self, SymInt[2] output_size, "
                       "bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor",
                       kImageSelf, withTwoFactors(filtered(ResizeFilter::Linear, true)));
const Op kSmoothCubicList("_upsample_bicubic2d_aa.vec(Tensor input, SymInt[]? output_size, "
                          "bool align_corners, float[]? scale_factors) -> Tensor",
                          kImageInput, withFactorList(filtered(ResizeFilter::Cubic, true)));
const Op kSmoothCubic("_upsample_bicubic2d_aa(Tensor self, SymInt[2] output_size, "
                      "bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor",
                      kImageSelf, withTwoFactors(filtered(ResizeFilter::Cubic, true)));
const Op kLanczosList("_upsample_lanczos2d_aa.vec(Tensor input, SymInt[]? output_size, "
                      "bool align_corners, float[]? scale_factors) -> Tensor",
                      kImageInput, withFactorList(filtered(ResizeFilter::Lanczos, true)));
const Op kLanczos("_upsample_lanczos2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, "
                  "float? scales_h=None, float? scales_w=None) -> Tensor",
                  kImageSelf, withTwoFactors(filtered(ResizeFilter::Lanczos, true)));

} // namespace
} // namespace pumice::ops
