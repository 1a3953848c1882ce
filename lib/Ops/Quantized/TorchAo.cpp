// torchao's affine operators, whose blocks may have any shape.
#include "Quantized/Affine.h"

namespace pumice::ops {
namespace {

using Limit = std::optional<int64_t>;

/// A limit that is left out is that of the dtype.
Interval quantizedRange(DType dtype, Limit lowest, Limit highest) {
  require(isInteger(dtype) && dtype != DType::I64, "the quantized dtype is ", dtype);
  int64_t values = int64_t{1} << (8 * byteSize(dtype));
  int64_t first = dtype == DType::U8 ? 0 : -values / 2;
  return {lowest.value_or(first), highest.value_or(first + values - 1)};
}

Tensor quantizeBlocks(Builder &b, const Tensor &input, const Shape &blockSize, const Tensor &scale,
                      const std::optional<Operand> &zeroPoint, DType dtype, Limit lowest,
                      Limit highest) {
  Interval range = quantizedRange(dtype, lowest, highest);
  Affine affine(b, Blocks::ofSize(b, input.shape(), blockSize), scale, zeroPoint);
  DType work =
      scale.dtype() == DType::F64 ? DType::F32 : promoteTypes(input.dtype(), scale.dtype());
  return b.map(input.shape(), dtype, [&](const Index &at) {
    return quantized(affine, input(at), at, work, Scalar::integer(range.lower, work),
                     Scalar::integer(range.upper, work));
  });
}
const Op kQuantizeAffine(
    "torchao::quantize_affine(Tensor input, SymInt[] block_size, Tensor scale, Tensor? zero_point, "
    "ScalarType output_dtype, Scalar? quant_min=None, Scalar? quant_max=None) -> Tensor",
    {dtypes("input", kUnquantized), dtypes("scale", kFloats)}, quantizeBlocks);

const Op kDequantizeAffine(
    "torchao::dequantize_affine(Tensor input, SymInt[] block_size, Tensor scale, "
    "Tensor? zero_point, ScalarType input_dtype, Scalar? quant_min=None, Scalar? quant_max=None, "
    "ScalarType output_dtype=float) -> Tensor",
    {dtypes("input", kIntegers), dtypes("scale", kFloats), outputDTypes(0, kUnquantized)},
    [](Builder &b, const Tensor &input, const Shape &blockSize, const Tensor &scale,
       const std::optional<Operand> &zeroPoint, const Argument &, const Argument &,
       const Argument &, std::optional<DType> dtype) {
      return dequantize(b, input,
                        {b, Blocks::ofSize(b, input.shape(), blockSize), scale, zeroPoint},
                        dtype.value_or(DType::F32));
    });

Tensors chooseForBlocks(Builder &b, const Tensor &input, const std::string &mapping,
                        const Shape &blockSize, DType target, Limit lowest, Limit highest,
                        std::optional<double> epsilon, std::optional<DType> scaleType,
                        std::optional<DType> zeroPointType, bool keepdim) {
  bool asymmetric = mapping == "ASYMMETRIC";
  require(asymmetric || mapping == "SYMMETRIC" || mapping == "SYMMETRIC_NO_CLIPPING_ERR",
          "mapping_type is \"", mapping, "\"");
  Interval range = quantizedRange(target, lowest, highest);
  Blocks blocks = Blocks::ofSize(b, input.shape(), blockSize);
  Shape shape;
  for (size_t axis = 0; axis < input.rank(); ++axis)
    if (keepdim || blockSize[axis] == 1 || blockSize[axis] != input.size(axis))
      shape.push_back(blocks.counts()[axis]);
  Tensor lows = reshape(b, blocks.extremes(b, Combine::Min, input), shape);
  Tensor highs = reshape(b, blocks.extremes(b, Combine::Max, input), shape);

  DType work = input.dtype();
  double smallestNormal = work == DType::F16 ? 0x1p-14 : std::numeric_limits<float>::min();
  auto scaleAt = [&](const Index &at) {
    auto steps = static_cast<double>(range.upper - range.lower);
    Scalar scale = max(lows(at) / range.lower, highs(at) / range.upper);
    if (asymmetric)
      scale = cast(highs(at) - lows(at), work) / steps;
    else if (mapping == "SYMMETRIC")
      scale = max(-lows(at), highs(at)) / (steps / 2);
    return cast(max(scale, epsilon.value_or(smallestNormal)), work);
  };
  Tensor scales = b.map(shape, scaleType.value_or(work), scaleAt);
  b.graph()[scales.id()].keepsPrecision = true;
  return {
      scales,
      b.map(shape, zeroPointType.value_or(asymmetric ? DType::I32 : work), [&](const Index &at) {
        if (!asymmetric)
          return Scalar::integer((range.upper + range.lower + 1) / 2, DType::I32);
        return min(range.lower - round(cast(lows(at) / scaleAt(at), work)), range.upper);
      })};
}
const Op kChooseAffine(
    "torchao::choose_qparams_affine(Tensor? input, str mapping_type, SymInt[] block_size, "
    "ScalarType target_dtype, Scalar? quant_min=None, Scalar? quant_max=None, float? eps=None, "
    "ScalarType? scale_dtype=None, ScalarType? zero_point_dtype=None, bool keepdim=False) "
    "-> (Tensor, Tensor)",
    {dtypes("input", kUnquantized)}, chooseForBlocks);

} // namespace
} // namespace pumice::ops
