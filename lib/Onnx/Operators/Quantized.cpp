#include "Operators/Quantized.h"

#include "Operators/Products.h"

namespace pumice::onnx {
namespace {

/// A scale or a zero, shaped to broadcast with `x`.
Value spread(const Value &parameter, const Value &x, const Quantization &how) {
  if (parameter.numel() == 1)
    return reshape(parameter, {});
  if (how.blockSize > 0)
    return narrow(repeatEach(parameter, how.axis, how.blockSize), how.axis, 0, x.size(how.axis));
  return parameter.rank() == 1 ? alignedAt(parameter, x.wrap(how.axis), x.rank()) : parameter;
}

/// The sizes of the blocks that share a scale, if they tile `x`.
std::optional<Shape> blocksOf(const Value &x, const Quantization &how) {
  if (how.zero && how.zero->numel() != how.scale.numel())
    return std::nullopt;
  if (how.scale.numel() == 1)
    return x.shape();
  bool isBlocked = how.blockSize > 0;
  if (isBlocked ? mod(x.size(how.axis), how.blockSize) != 0 : how.scale.rank() != 1)
    return std::nullopt;
  Shape blocks = isBlocked ? Shape(x.rank(), 1) : x.shape();
  blocks[x.wrap(how.axis)] = isBlocked ? how.blockSize : 1;
  return blocks;
}

bool isZero(const Value &x) {
  return x->elements && std::ranges::all_of(*x->elements, [](Expr e) { return e == 0; });
}

} // namespace

Value dequantize(const Value &levels, const Quantization &how, std::optional<DType> dtype) {
  DType result = dtype.value_or(how.scale.dtype());
  MaybeValue zero = how.zero && !isZero(*how.zero) ? how.zero : std::nullopt;
  if (how.scale.only() && (!zero || zero->only()))
    return call("quantized_decomposed::dequantize_per_tensor",
                {levels, toReal(*how.scale.only()), zero ? *zero->only() : 0,
                 lowestOf(levels.dtype()), highestOf(levels.dtype()), levels.dtype(), result});
  if (std::optional<Shape> blocks = blocksOf(levels, how))
    return call("torchao::dequantize_affine",
                {levels, *blocks, how.scale, zero, levels.dtype(), {}, {}, result});
  Value x = to(levels, DType::F32);
  if (zero)
    x = x - spread(to(*zero, DType::F32), x, how);
  return to(x * spread(to(how.scale, DType::F32), x, how), result);
}

namespace {

/// It divides by the scale, where PyTorch's operators multiply by the reciprocal.
Value quantize(const Value &real, const Quantization &how, ElementType type,
               DType precision = DType::F32) {
  Value steps = to(real, precision) / spread(to(how.scale, precision), real, how);
  Value levels = call("round", {to(steps, DType::F32)});
  if (how.zero)
    levels = levels + spread(to(*how.zero, DType::F32), real, how);
  Expr lowest = lowestOf(type.dtype), highest = highestOf(type.dtype);
  if (type.packedBits != 0) {
    lowest = floorDiv(lowest, 1 << (8 - type.packedBits));
    highest = floorDiv(highest, 1 << (8 - type.packedBits));
  }
  Value result = to(clamped(levels, lowest, highest), type.dtype);
  result->packedBits = type.packedBits;
  return result;
}

Quantization quantizationOf(Node &node) {
  return {node[1], node.optional(2), node.integer("axis", 1), node.integer("block_size", 0)};
}

const Op kQuantizeLinear("QuantizeLinear com.microsoft.QuantizeLinear", [](Node &node) {
  ElementType type{DType::U8};
  if (MaybeValue zero = node.optional(2))
    type = {zero->dtype(), (*zero)->packedBits};
  else if (int64_t code = node.integer("output_dtype", 0))
    type = elementType(code);
  return quantize(node[0], quantizationOf(node), type, node.dtype("precision", DType::F32));
});
const Op kDequantizeLinear("DequantizeLinear com.microsoft.DequantizeLinear", [](Node &node) {
  return dequantize(node[0], quantizationOf(node), node.dtype("output_dtype", node[1].dtype()));
});

/// The range is widened to hold 0.
Results quantizeDynamically(const Value &x) {
  Value lowest = minimum(call("amin", {x}), 0), highest = maximum(call("amax", {x}), 0);
  Value scale = where(equal(lowest, highest), 1, (highest - lowest) / 255);
  Value zero = to(call("round", {clamped(0 - lowest / scale, 0, 255)}), DType::U8);
  return {quantize(x, {scale, zero}, {DType::U8}), scale, zero};
}
const Op kDynamicQuantizeLinear("DynamicQuantizeLinear",
                                [](Node &node) { return quantizeDynamically(node[0]); });

/// A product of two quantized operands, whose parameters may run along one axis of each.
struct QuantizedProduct {
  std::function<Value(const Value &, const Value &)> multiply;
  int64_t leftAxis;
  int64_t rightAxis;

  Value inFloats(const Value &a, const Value &aScale, const MaybeValue &aZero, const Value &b,
                 const Value &bScale, const MaybeValue &bZero) const {
    return multiply(dequantize(a, {aScale, aZero, leftAxis}, DType::F32),
                    dequantize(b, {bScale, bZero, rightAxis}, DType::F32));
  }
};

const QuantizedProduct &matrixProduct() {
  static const QuantizedProduct kProduct{matmul, -2, -1};
  return kProduct;
}

/// It holds a copy of the node, since `withScales` runs it later.
QuantizedProduct convolutionOf(const Node &node, const MaybeValue &bias) {
  return {[=](const Value &x, const Value &weight) {
            Node own = node;
            return convolve(own, x, weight, bias);
          },
          1, 0};
}

Value multiplyIntegers(Node &node) {
  bool isMatrix = node.op() == "MatMulInteger";
  QuantizedProduct product = isMatrix ? matrixProduct() : convolutionOf(node, {});
  Value a = node[0], b = node[1];
  MaybeValue aZero = node.optional(2), bZero = node.optional(3);
  auto centred = [](const Value &x, const MaybeValue &zero, int64_t axis) {
    return zero ? to(x, DType::I32) - spread(to(*zero, DType::I32), x, {*zero, {}, axis})
                : to(x, DType::I32);
  };
  Value sums =
      product.multiply(centred(a, aZero, product.leftAxis), centred(b, bZero, product.rightAxis));
  sums->withScales = [=](const Value &aScale, const Value &bScale) -> MaybeValue {
    if (aScale.numel() != 1 ||
        (bScale.numel() != 1 && (!isMatrix || bScale.shape() != Shape{b.size(-1)})))
      return std::nullopt;
    return product.inFloats(a, aScale, aZero, b, bScale, bZero);
  };
  return sums;
}
const Op kIntegerProduct("ConvInteger MatMulInteger", multiplyIntegers);

const Op kQLinearProduct("QLinearConv QLinearMatMul", [](Node &node) {
  MaybeValue bias = node.optional(8);
  if (bias)
    bias = to(*bias, DType::F32) * (reshape(node[1], {}) * node[4]);
  QuantizedProduct product =
      node.op() == "QLinearConv" ? convolutionOf(node, bias) : matrixProduct();
  return quantize(product.inFloats(node[0], node[1], node[2], node[3], node[4], node[5]),
                  {node[6], node[7], -2}, {node[7].dtype()});
});

const Op kScaledProduct("com.microsoft.MatMulIntegerToFloat", [](Node &node) {
  Value x = to(matrixProduct().inFloats(node[0], node[2], node.optional(4), node[1], node[3],
                                        node.optional(5)),
               node[2].dtype());
  return node.optional(6) ? x + node[6] : x;
});
const Op kDynamicProduct("com.microsoft.DynamicQuantizeMatMul", [](Node &node) {
  Results a = quantizeDynamically(node[0]);
  Value x = matrixProduct().inFloats(*a[0], *a[1], a[2], node[1], node[2], node.optional(3));
  return node.optional(4) ? x + node[4] : x;
});

// ONNX Runtime's operators on levels take a scale and a zero after each operand, and for the
// result.

Value realInput(Node &node, size_t first) {
  return dequantize(node[first], {node[first + 1], node.optional(first + 2)});
}
Value quantizedOutput(Node &node, const Value &real, size_t first, DType dtype) {
  return quantize(real, {node[first], node.optional(first + 1)}, {dtype});
}

const Op kQLinearBinary({{"com.microsoft.QLinearAdd", "add.Tensor"},
                         {"com.microsoft.QLinearMul", "mul.Tensor"}},
                        [](Node &node, const char *op) {
                          Value real = pointwise(op, {realInput(node, 0), realInput(node, 3)});
                          return quantizedOutput(node, real, 6, node[0].dtype());
                        });
const Op kQLinearSigmoid("com.microsoft.QLinearSigmoid", [](Node &node) {
  return quantizedOutput(node, call("sigmoid", {realInput(node, 0)}), 3, node[0].dtype());
});
const Op kQLinearLeakyRelu("com.microsoft.QLinearLeakyRelu", [](Node &node) {
  Value real = call("leaky_relu", {realInput(node, 0), node.real("alpha", 0.01)});
  return quantizedOutput(node, real, 3, node[0].dtype());
});
const Op kQLinearGlobalAverage("com.microsoft.QLinearGlobalAveragePool", [](Node &node) {
  size_t first = node.flag("channels_last") ? 1 : 2;
  expect(node[0].rank() > 2, "its input has rank ", node[0].rank());
  Value means =
      call("mean.dim", {realInput(node, 0), axesBetween(first, first + node[0].rank() - 2), true});
  return quantizedOutput(node, means, 3, node[0].dtype());
});
const Op kQLinearConcat("com.microsoft.QLinearConcat", [](Node &node) {
  Values parts;
  for (size_t first = 2; first < node.inputCount(); first += 3)
    parts.push_back(realInput(node, first));
  return quantizedOutput(node, cat(parts, node.integer("axis")), 0, node[2].dtype());
});

} // namespace
} // namespace pumice::onnx
