#include "Quantized/Affine.h"

#include "pumice/IR/Rewrite.h"

#include <algorithm>

namespace pumice::ops {
namespace {

/// A map that only widens its result is bypassed, so that the GPU needs no 64-bit types.
Tensor inSinglePrecision(Builder &b, const Tensor &values) {
  const Value &value = b.graph()[values.id()];
  if (!value.is<prim::Map>() || value.get<prim::Map>().element.op() != ScalarOp::Convert ||
      byteSize(value.dtype) != 8)
    return convert(b, values, DType::F32);
  Scalar narrow = cast(value.get<prim::Map>().element, DType::F32);
  return b.map(values.shape(), DType::F32, [&](const Index &at) { return substitute(narrow, at); });
}

/// Symmetric schemes still pass a tensor of zero points.
bool isWeightOfZeros(const Value &value) {
  return value.is<prim::Weight>() && std::ranges::all_of(value.data()->bytes, [](std::byte byte) {
           return byte == std::byte();
         });
}

Operand perBlock(Builder &b, const Blocks &blocks, const Operand &operand) {
  const MaybeTensor &given = operand.tensor();
  if (!given)
    return operand;
  if (isWeightOfZeros(b.graph()[given->id()]))
    return Number();
  Tensor values = byteSize(given->dtype()) == 8 ? inSinglePrecision(b, *given) : *given;
  Tensor shaped = reshape(b, values, blocks.counts());
  // The smallest scales are below the range of a half.
  if (shaped.dtype() == DType::F32)
    for (const Tensor &part : {values, shaped})
      b.graph()[part.id()].keepsPrecision = true;
  return shaped;
}

} // namespace

Blocks::Blocks(Builder &b, const Shape &shape, const Shape &counts) : counts_(counts) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    sizes_.push_back(counts[axis] == shape[axis] ? 1 : floorDiv(shape[axis], max(counts[axis], 1)));
    b.guard(isEqual(sizes_.back() * counts[axis], shape[axis]),
            "each axis must divide evenly into quantization blocks");
  }
}

Blocks Blocks::ofSize(Builder &b, const Shape &shape, const Shape &sizes) {
  require(sizes.size() == shape.size(), "block_size has ", sizes.size(), " items for rank ",
          shape.size());
  Shape counts;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    counts.push_back(sizes[axis] == shape[axis] ? 1 : floorDiv(shape[axis], max(sizes[axis], 1)));
  return {b, shape, counts};
}

Index Blocks::blockOf(const Index &at) const {
  Index block;
  for (size_t axis = 0; axis < at.size(); ++axis)
    block.push_back(counts_[axis] == 1 ? 0 : floorDiv(at[axis], sizes_[axis]));
  return block;
}

Tensor Blocks::extremes(Builder &b, Combine which, const Tensor &input) const {
  return b.reduce(which, counts_, input.dtype(), sizes_, [&](Index at, const Index &within) {
    for (size_t axis = 0; axis < at.size(); ++axis)
      at[axis] = at[axis] * sizes_[axis] + within[axis];
    return combined(which, input(at), Scalar::integer(0, input.dtype()));
  });
}

Affine::Affine(Builder &b, const Blocks &blocks, const Operand &scale,
               const std::optional<Operand> &zeroPoint)
    : blocks_(blocks), scaleType_(scale.dtype()), scale_(perBlock(b, blocks, scale)),
      zeroPoint_(perBlock(b, blocks, zeroPoint.value_or(Number()))) {}

Scalar Affine::parameter(const Operand &values, const Index &at) const {
  return values(blocks_.blockOf(at), blocks_.counts(), DType::F32);
}

Scalar Affine::steps(Scalar x, const Index &at, DType work) const {
  x = cast(x, DType::F32);
  // PyTorch multiplies by the reciprocal, which matters where the result is close to a tie.
  if (std::optional<Number> scale = scale_.number())
    return x * Scalar::of(trueDiv(1, scale->value), DType::F32);
  if (scaleType_ == DType::F64 && product(blocks_.counts()) != 1)
    return x / parameter(scale_, at);
  DType reciprocalType = isFloating(scale_.dtype()) ? scale_.dtype() : DType::F32;
  return cast(x * cast(1 / parameter(scale_, at), reciprocalType), work);
}

Scalar Affine::dequantized(Scalar integer, const Index &at) const {
  return (cast(integer, DType::F32) - zeroPoint(at)) * parameter(scale_, at);
}

Scalar quantized(const Affine &affine, Scalar x, const Index &at, DType work, Scalar lowest,
                 Scalar highest) {
  Scalar whole = cast(round(affine.steps(x, at, work)) + affine.zeroPoint(at), work);
  return min(max(whole, lowest), highest);
}

Tensor dequantize(Builder &b, const Tensor &input, const Affine &affine, DType dtype) {
  return b.map(input.shape(), dtype,
               [&](const Index &at) { return affine.dequantized(input(at), at); });
}

} // namespace pumice::ops
