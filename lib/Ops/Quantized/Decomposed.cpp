// The operators that PT2E quantization leaves in a graph.
#include "Quantized/Affine.h"

namespace pumice::ops {
namespace {

const std::initializer_list<Constraint> kQuantizing = {dtypes("input", kUnquantized),
                                                       outputDTypes(0, kIntegers)};
const std::initializer_list<Constraint> kDequantizing = {dtypes("input", kIntegers),
                                                         outputDTypes(0, kFloats)};

Blocks wholeTensor(Builder &b, const Tensor &input) {
  return {b, input.shape(), Shape(input.rank(), 1)};
}

Blocks channelsOf(Builder &b, const Tensor &input, int64_t dim) {
  require(input.rank() > 0, "input has rank 0");
  size_t axis = wrapAxis(dim, input.rank());
  return {b, input.shape(), replaced(Shape(input.rank(), 1), axis, input.size(axis))};
}

/// Groups along the last axis. One that is too large for it covers the whole of it.
Blocks groupsOf(Builder &b, const Tensor &input, std::optional<Expr> groupSize = {}) {
  require(input.rank() > 0, "input has rank 0");
  Expr length = input.shape().back();
  return Blocks::ofSize(
      b, input.shape(),
      replaced(Shape(input.rank(), 1), input.rank() - 1, min(groupSize.value_or(length), length)));
}

Scalar limitOf(const Operand &limit) {
  return limit(Index(limit.shape().size()), limit.shape(), DType::F32);
}

Tensor quantize(Builder &b, const Tensor &input, const Affine &affine, const Operand &lowest,
                const Operand &highest, DType dtype) {
  return b.map(input.shape(), dtype, [&](const Index &at) {
    return quantized(affine, input(at), at, DType::F32, limitOf(lowest), limitOf(highest));
  });
}

/// The operators for tokens and groups add the zero point before they round.
Tensor quantizeGroups(Builder &b, const Tensor &input, const Tensor &scales,
                      const Tensor &zeroPoints, Number lowest, Number highest, DType dtype,
                      std::optional<Expr> groupSize) {
  Affine affine(b, groupsOf(b, input, groupSize), scales, zeroPoints);
  DType work = promoteTypes(input.dtype(), scales.dtype());
  work = work == DType::F64 ? DType::F32 : work;
  return b.map(input.shape(), dtype, [&](const Index &at) {
    Scalar whole = round(cast(affine.steps(input(at), at, work) + affine.zeroPoint(at), work));
    return min(max(whole, limitOf(lowest)), limitOf(highest));
  });
}

const Op kQuantizePerTensor(
    {"quantized_decomposed::quantize_per_tensor(Tensor input, float scale, int zero_point, "
     "int quant_min, int quant_max, ScalarType dtype) -> Tensor",
     "quantized_decomposed::quantize_per_tensor.tensor(Tensor input, Tensor scale, "
     "Tensor zero_point, int quant_min, int quant_max, ScalarType dtype) -> Tensor",
     "quantized_decomposed::quantize_per_tensor.tensor2(Tensor input, Tensor scale, "
     "Tensor zero_point, Tensor quant_min, Tensor quant_max, ScalarType dtype) -> Tensor"},
    kQuantizing,
    [](Builder &b, const Tensor &input, const Operand &scale, const Operand &zeroPoint,
       const Operand &lowest, const Operand &highest, DType dtype) {
      return quantize(b, input, {b, wholeTensor(b, input), scale, zeroPoint}, lowest, highest,
                      dtype);
    });

const Op kDequantizePerTensor(
    {"quantized_decomposed::dequantize_per_tensor(Tensor input, float scale, int zero_point, "
     "int quant_min, int quant_max, ScalarType dtype, *, ScalarType? out_dtype=None) -> Tensor",
     "quantized_decomposed::dequantize_per_tensor.tensor(Tensor input, Tensor scale, "
     "Tensor zero_point, int quant_min, int quant_max, ScalarType dtype, *, "
     "ScalarType? out_dtype=None) -> Tensor",
     "quantized_decomposed::dequantize_per_tensor.tensor2(Tensor input, Tensor scale, "
     "Tensor zero_point, Tensor quant_min, Tensor quant_max, ScalarType dtype, *, "
     "ScalarType? out_dtype=None) -> Tensor"},
    kDequantizing,
    [](Builder &b, const Tensor &input, const Operand &scale, const Operand &zeroPoint,
       const Operand &, const Operand &, DType, std::optional<DType> result) {
      return dequantize(b, input, {b, wholeTensor(b, input), scale, zeroPoint},
                        result.value_or(DType::F32));
    });

const Op kQuantizePerChannel(
    "quantized_decomposed::quantize_per_channel(Tensor input, Tensor scales, Tensor zero_points, "
    "int axis, int quant_min, int quant_max, ScalarType dtype) -> Tensor",
    kQuantizing,
    [](Builder &b, const Tensor &input, const Tensor &scales, const Tensor &zeroPoints,
       int64_t axis, Number lowest, Number highest, DType dtype) {
      return quantize(b, input, {b, channelsOf(b, input, axis), scales, zeroPoints}, lowest,
                      highest, dtype);
    });

const Op kDequantizePerChannel(
    "quantized_decomposed::dequantize_per_channel(Tensor input, Tensor scales, Tensor? "
    "zero_points, "
    "int axis, int quant_min, int quant_max, ScalarType dtype, *, ScalarType? out_dtype=None) "
    "-> Tensor",
    kDequantizing,
    [](Builder &b, const Tensor &input, const Tensor &scales,
       const std::optional<Operand> &zeroPoints, int64_t axis, Number, Number, DType,
       std::optional<DType> result) {
      return dequantize(b, input, {b, channelsOf(b, input, axis), scales, zeroPoints},
                        result.value_or(DType::F32));
    });

const Op kQuantizeGroups(
    {"quantized_decomposed::quantize_per_channel_group(Tensor input, Tensor scales, "
     "Tensor zero_points, int quant_min, int quant_max, ScalarType dtype, int group_size) -> "
     "Tensor",
     "quantized_decomposed::quantize_per_token(Tensor input, Tensor scales, Tensor zero_points, "
     "int quant_min, int quant_max, ScalarType dtype) -> Tensor"},
    kQuantizing, quantizeGroups);

const Op kDequantizeGroups(
    {"quantized_decomposed::dequantize_per_channel_group(Tensor input, Tensor scales, "
     "Tensor? zero_points, int quant_min, int quant_max, ScalarType dtype, int group_size, "
     "ScalarType output_dtype) -> Tensor",
     "quantized_decomposed::dequantize_per_token(Tensor input, Tensor scales, Tensor zero_points, "
     "int quant_min, int quant_max, ScalarType dtype, ScalarType output_dtype) -> Tensor"},
    kDequantizing,
    [](Builder &b, const Tensor &input, const Tensor &scales,
       const std::optional<Operand> &zeroPoints, Number, Number, DType,
       std::optional<Expr> groupSize, DType result) {
      return dequantize(b, input, {b, groupsOf(b, input, groupSize), scales, zeroPoints}, result);
    });

// Dynamic quantization: parameters that are chosen from the activations of each call.

/// Gives a scale and a zero point for the range from `low` to `high`, which includes zero.
using Chooser = std::function<std::pair<Scalar, Scalar>(Scalar low, Scalar high)>;

Tensors chooseParameters(Builder &b, const Tensor &input, const Blocks &blocks, const Shape &shape,
                         const Chooser &choose) {
  Tensor lows = reshape(b, blocks.extremes(b, Combine::Min, input), shape);
  Tensor highs = reshape(b, blocks.extremes(b, Combine::Max, input), shape);
  return {
      b.map(shape, DType::F64, [&](const Index &at) { return choose(lows(at), highs(at)).first; }),
      b.map(shape, DType::I64,
            [&](const Index &at) { return cast(choose(lows(at), highs(at)).second, DType::I32); })};
}

auto choosePerTensor(bool symmetric) {
  return [=](Builder &b, const Tensor &input, int64_t lowest, int64_t highest, double epsilon,
             DType dtype) {
    auto steps = static_cast<double>(highest - lowest);
    return chooseParameters(b, input, wholeTensor(b, input), {1}, [&](Scalar low, Scalar high) {
      if (symmetric)
        return std::pair(max(max(-low, high) / (steps / 2), epsilon),
                         Scalar::integer(dtype == DType::U8 ? 128 : 0, DType::F32));
      Scalar scale = max((high - low) / steps, epsilon);
      return std::pair(scale, min(lowest - round(low / scale), highest));
    });
  };
}
const Op
    kChoosePerTensor("quantized_decomposed::choose_qparams.tensor(Tensor input, int quant_min, "
                     "int quant_max, float eps, ScalarType dtype) -> (Tensor, Tensor)",
                     {dtypes("input", kUnquantized)}, choosePerTensor(false));
const Op kChooseSymmetric(
    "quantized_decomposed::choose_qparams_symmetric.tensor(Tensor input, int quant_min, "
    "int quant_max, float eps, ScalarType dtype) -> (Tensor, Tensor)",
    {dtypes("input", kUnquantized)}, choosePerTensor(true));

auto choosePerToken(const Chooser &choose) {
  // PyTorch's kernel and its tracer disagree about the results' dtypes.
  return [=](Builder &b, const Tensor &input, DType, const Recorded &recorded) {
    Blocks tokens = groupsOf(b, input);
    Tensors chosen = chooseParameters(b, input, tokens, tokens.counts(), choose);
    return Tensors{convert(b, chosen[0], recorded.dtypes.at(0)),
                   convert(b, chosen[1], recorded.dtypes.at(1))};
  };
}
const Op kChoosePerToken(
    "quantized_decomposed::choose_qparams_per_token(Tensor input, ScalarType dtype) "
    "-> (Tensor, Tensor)",
    {dtypes("input", kUnquantized), ranks("input", 1)}, choosePerToken([](Scalar low, Scalar high) {
      return std::pair(max(max(-low, high), 1e-5) / 127, Scalar::integer(0, DType::F32));
    }));
const Op kChoosePerTokenAsymmetric(
    "quantized_decomposed::choose_qparams_per_token_asymmetric(Tensor input, ScalarType dtype) "
    "-> (Tensor, Tensor)",
    {dtypes("input", kUnquantized), ranks("input", 1)}, choosePerToken([](Scalar low, Scalar high) {
      Scalar scale = max((high - low) / 255, std::numeric_limits<float>::epsilon());
      Scalar fromLow = -128 - low / scale;
      Scalar fromHigh = 127 - high / scale;
      Scalar prefersLow = isLess(0, (-128 + low / scale) + (127 + high / scale));
      return std::pair(scale, round(min(max(select(prefersLow, fromLow, fromHigh), -128), 127)));
    }));

// Quantizing and dequantizing in one, as training with quantization leaves it.

/// ATen's kernels give a NaN the lowest level.
Tensor fakeQuantize(Builder &b, const Tensor &self, const Affine &affine, Number lowest,
                    Number highest, bool keepsNans = false) {
  return b.map(self.shape(), self.dtype(), [&](const Index &at) {
    Scalar whole = quantized(affine, self(at), at, DType::F32, limitOf(lowest), limitOf(highest));
    return affine.dequantized(keepsNans ? whole : select(isNan(whole), limitOf(lowest), whole), at);
  });
}
const Op kFakePerTensor(
    {"fake_quantize_per_tensor_affine(Tensor self, float scale, int zero_point, int quant_min, "
     "int quant_max) -> Tensor",
     "fake_quantize_per_tensor_affine.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, "
     "int quant_min, int quant_max) -> Tensor"},
    {dtypes("self", kUnquantized)},
    [](Builder &b, const Tensor &self, const Operand &scale, const Operand &zeroPoint,
       Number lowest, Number highest) {
      return fakeQuantize(b, self, {b, wholeTensor(b, self), scale, zeroPoint}, lowest, highest);
    });
Op fakePerChannel(const std::string &schema, const char *first, bool keepsNans) {
  return {std::vector{schema},
          {dtypes(first, kUnquantized)},
          [=](Builder &b, const Tensor &self, const Tensor &scale, const Tensor &zeroPoint,
              int64_t axis, Number lowest, Number highest) {
            return fakeQuantize(b, self, {b, channelsOf(b, self, axis), scale, zeroPoint}, lowest,
                                highest, keepsNans);
          }};
}
const Op kFakePerChannel = fakePerChannel(
    "fake_quantize_per_channel_affine(Tensor self, Tensor scale, Tensor zero_point, int axis, "
    "int quant_min, int quant_max) -> Tensor",
    "self", false);
const Op kDecomposedFakePerChannel =
    fakePerChannel("quantized_decomposed::fake_quant_per_channel(Tensor input, Tensor scales, "
                   "Tensor zero_points, int axis, int quant_min, int quant_max) -> Tensor",
                   "input", true);

/// Their decomposed forms also say which elements were not clamped.
Tensors fakeQuantizeAndMask(Builder &b, const Tensor &self, const Affine &affine, Number lowest,
                            Number highest) {
  Tensor mask = b.map(self.shape(), DType::Bool, [&](const Index &at) {
    Scalar low = limitOf(lowest), high = limitOf(highest);
    Scalar whole = quantized(affine, self(at), at, DType::F32, low - 1, high + 1);
    return isAtMost(low, whole) & isAtMost(whole, high);
  });
  return {fakeQuantize(b, self, affine, lowest, highest), mask};
}
const Op kMaskedPerTensor(
    "fake_quantize_per_tensor_affine_cachemask(Tensor self, float scale, int zero_point, "
    "int quant_min, int quant_max) -> (Tensor output, Tensor mask)",
    {dtypes("self", kUnquantized)},
    [](Builder &b, const Tensor &self, Number scale, Number zeroPoint, Number lowest,
       Number highest) {
      return fakeQuantizeAndMask(b, self, {b, wholeTensor(b, self), scale, zeroPoint}, lowest,
                                 highest);
    });
const Op kMaskedPerChannel(
    "fake_quantize_per_channel_affine_cachemask(Tensor self, Tensor scale, Tensor zero_point, "
    "int axis, int quant_min, int quant_max) -> (Tensor output, Tensor mask)",
    {dtypes("self", kUnquantized)},
    [](Builder &b, const Tensor &self, const Tensor &scale, const Tensor &zeroPoint, int64_t axis,
       Number lowest, Number highest) {
      return fakeQuantizeAndMask(b, self, {b, channelsOf(b, self, axis), scale, zeroPoint}, lowest,
                                 highest);
    });
const Op kMaskedIfEnabled(
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams(Tensor self, Tensor scale, "
    "Tensor zero_point, Tensor fake_quant_enabled, int quant_min, int quant_max) "
    "-> (Tensor output, Tensor mask)",
    {dtypes("self", kUnquantized)},
    [](Builder &b, const Tensor &self, const Tensor &scale, const Tensor &zeroPoint,
       const Tensor &enabled, Number lowest, Number highest) {
      Tensors faked = fakeQuantizeAndMask(b, self, {b, wholeTensor(b, self), scale, zeroPoint},
                                          lowest, highest);
      Scalar isOff = isEqual(enabled(Index(enabled.rank())), 0);
      return Tensors{
          b.map(self.shape(), self.dtype(),
                [&](const Index &at) { return select(isOff, self(at), faked[0](at)); }),
          b.map(self.shape(), DType::Bool, [&](const Index &at) { return isOff | faked[1](at); })};
    });

const Op kConvertUnfused(
    "quantized_decomposed::convert_element_type.no_fuse(Tensor input, ScalarType dtype) -> Tensor",
    {}, convert);

Tensor multiplyByBytes(Builder &b, const Tensor &self, const Tensor &bytes, const Tensor &scales) {
  Tensor weight = dequantize(b, bytes, {b, channelsOf(b, bytes, 0), scales, {}}, DType::F32);
  return b.contract(
      {self.size(0), weight.size(0)}, self.dtype(), {sameSize(b, self.size(1), weight.size(1))},
      [&](const Index &at, const Index &inner) { return self({at[0], inner[0]}); },
      [&](const Index &at, const Index &inner) { return weight({at[1], inner[0]}); });
}
const Op kMultiplyByBytes("_weight_int8pack_mm(Tensor self, Tensor mat2, Tensor scales) -> Tensor",
                          {dtypes("self", kUnquantized), ranks("self", 2, 2),
                           dtypes("mat2", {DType::I8}), ranks("mat2", 2, 2)},
                          multiplyByBytes);

} // namespace
} // namespace pumice::ops
