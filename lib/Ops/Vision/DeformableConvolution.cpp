// A convolution whose taps each move by an offset of their own: sample them, then multiply.
#include "Spatial/Geometry.h"
#include "Spatial/Sampling.h"

#include <array>

namespace pumice::ops {
namespace {

/// The picture is zero outside its border.
Taps tapsOverZeros(Scalar position, Expr extent) {
  Scalar clamped = min(max(position, -2), Scalar::of(extent, position.type()));
  Scalar low = cast(floor(clamped), DType::I32);
  Taps taps;
  for (Scalar weight : neighbourWeights(clamped - floor(clamped), false)) {
    Scalar pixel = low + taps.size();
    taps.push_back({indirectIndex(pixel, extent), weight,
                    isAtMost(0, pixel) & isLess(pixel, Scalar::of(extent, DType::I32))});
  }
  return taps;
}

/// How many of `channels` each group has.
Expr channelsPerGroup(Builder &b, Expr channels, Expr groups) {
  b.guard(both(isLess(0, groups), isEqual(mod(channels, max(groups, 1)), 0)),
          "the channels must divide into the groups");
  return floorDiv(channels, max(groups, 1));
}

Tensor deformableConvolution(Builder &b, const Tensor &input, const Tensor &weight,
                             const Tensor &offset, const Tensor &mask, const Tensor &bias,
                             Expr strideH, Expr strideW, Expr padH, Expr padW, Expr dilationH,
                             Expr dilationW, Expr groups, Expr offsetGroups, bool usesMask) {
  Shape kernel = axesFrom(weight.shape(), 2);
  std::vector<Slide> slides =
      slidesOf(b, kernel, {strideH, strideW}, {padH, padW}, {dilationH, dilationW});
  Shape places{slides[0].windowCount(b, input.size(2)), slides[1].windowCount(b, input.size(3))};
  Expr batch = input.size(0), channels = input.size(1), taps = product(kernel);
  Expr inputs = sameSize(b, channelsPerGroup(b, channels, groups), weight.size(1));
  Expr outputs = channelsPerGroup(b, weight.size(0), groups);
  Expr moveTogether = channelsPerGroup(b, channels, offsetGroups);
  auto guardPerTap = [&](const Tensor &operand, int values) {
    Shape wanted = joined({batch, values * offsetGroups * taps}, places);
    for (size_t axis = 0; axis < wanted.size(); ++axis)
      sameSize(b, operand.size(axis), wanted[axis]);
  };
  guardPerTap(offset, 2);
  if (usesMask)
    guardPerTap(mask, 1);
  sameSize(b, bias.size(0), weight.size(0));

  // [batch, rows, columns, kernel rows, kernel columns, channels]
  Shape sampled = joined(joined(joined({batch}, places), kernel), {channels});
  Tensor samples = b.map(sampled, input.dtype(), [&](const Index &at) {
    Expr tap = floorDiv(at[5], max(moveTogether, 1)) * taps + at[3] * kernel[1] + at[4];
    std::array<Taps, 2> neighbours;
    for (size_t side : {0, 1}) {
      Scalar shift = cast(offset({at[0], 2 * tap + side, at[1], at[2]}), input.dtype());
      neighbours[side] = tapsOverZeros(
          Scalar::of(slides[side].source(at[1 + side], at[3 + side]), input.dtype()) + shift,
          input.size(2 + side));
    }
    Scalar value = blend(input, {at[0], at[5]}, neighbours);
    return usesMask ? value * cast(mask({at[0], tap, at[1], at[2]}), input.dtype()) : value;
  });
  Tensor grouped = b.contract(
      joined({batch, groups, outputs}, places), input.dtype(), joined(kernel, {inputs}),
      [&](const Index &at, const Index &inner) {
        return samples({at[0], at[3], at[4], inner[0], inner[1], at[1] * inputs + inner[2]});
      },
      [&](const Index &at, const Index &inner) {
        return cast(weight({at[1] * outputs + at[2], inner[2], inner[0], inner[1]}),
                    computeType(input.dtype()));
      },
      [&](const Index &at) { return bias({at[1] * outputs + at[2]}); });
  return reshape(b, grouped, joined({batch, weight.size(0)}, places));
}
const Op kDeformableConvolution(
    "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, "
    "Tensor bias, SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, "
    "SymInt dilation_w, SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
    {dtypes("input", kFloats), ranks("input", 4, 4), ranks("weight", 4, 4), ranks("offset", 4, 4),
     ranks("bias", 1, 1)},
    deformableConvolution);

} // namespace
} // namespace pumice::ops
