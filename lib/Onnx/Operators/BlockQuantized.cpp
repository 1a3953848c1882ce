// ONNX Runtime's operators on weights of a few bits. Kernels decode the weights as they read them.
#include "Operators/Quantized.h"
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

int64_t bitsOf(Node &node) {
  int64_t bits = node.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "its weights have ", bits, " bits");
  return bits;
}

/// Unpacks rows of nibbles by way of the packing that `--quantize int4` uses: four bytes hold four
/// levels in their low halves and the next four in their high halves. That is folded when lowering,
/// and four neighbours then come from one vector load.
Value unpackForKernels(const Value &bytes) {
  Expr rows = bytes.size(0), runs = floorDiv(bytes.size(1), 4);
  Value levels = reshape(unpackBits(bytes, 4), {rows, runs, 2, 4});
  Value packed = narrow(levels, 2, 0, 1) + narrow(levels, 2, 1, 1) * 16;
  Value shifts = reshape(arange(bytes.writer(), 2, DType::U8) * 4, {2, 1});
  Value shifted = pointwise("bitwise_right_shift.Tensor", {packed, shifts});
  return reshape(pointwise("bitwise_and.Tensor", {shifted, 15}), {rows, runs * 8});
}

Value multiplyByBlocks(Node &node) {
  require(!node.flag("weight_prepacked"), "its weights are prepacked for one kind of device");
  node.ignore("accuracy_level");
  int64_t bits = bitsOf(node), depth = node.integer("K"), width = node.integer("N");
  int64_t blockSize = node.integer("block_size");
  expect(blockSize >= 16 && blockSize % 16 == 0 && node[1].dtype() == DType::U8, "its weights are ",
         node[1].dtype(), " in blocks of ", blockSize);
  Expr blocks = ceilDiv(depth, blockSize);
  Value bytes = reshape(node[1], {width, blocks * (blockSize / 8) * bits});
  Value levels = bits == 4 ? unpackForKernels(bytes) : unpackBits(bytes, bits);
  Value scales = reshape(node[2], {width, blocks});
  Value zeros = full(node.writer(), {width, blocks}, DType::U8, 1 << (bits - 1));
  if (MaybeValue given = node.optional(3); given && isFloating(given->dtype()))
    zeros = reshape(*given, {width, blocks});
  else if (given)
    zeros = narrow(unpackBits(reshape(*given, {width, -1}), bits), 1, 0, blocks);

  Quantization how{scales, zeros, 1, blockSize};
  if (MaybeValue groups = node.optional(4)) {
    Value used = narrow(*groups, 0, 0, depth);
    how = {take(scales, 1, used), take(zeros, 1, used), 1, 1};
    levels = narrow(levels, 1, 0, depth);
  }
  Value weight = narrow(dequantize(levels, how, node[0].dtype()), 1, 0, depth);
  return call("linear", {node[0], weight, node.optional(5)});
}
const Op kMatMulNBits("com.microsoft.MatMulNBits", multiplyByBlocks,
                      "2, 4 or 8 bits. Not prepacked");

/// Data of bytes is packed along its last axis, and its zero defaults to the middle level.
Value gatherFromBlocks(Node &node) {
  Value levels = node[0], scales = node[2];
  MaybeValue zeros = node.optional(3);
  int64_t bits = bitsOf(node);
  if (levels->packedBits == 0) {
    expect(levels.dtype() == DType::U8 && levels.rank() > 0, "its data is ", levels.dtype());
    levels = unpackBits(levels, bits);
    zeros = zeros ? narrow(unpackBits(*zeros, bits), -1, 0, scales.size(-1))
                  : full(node.writer(), scales.shape(), DType::U8, 1 << (bits - 1));
  }
  Value table = dequantize(
      levels, {scales, zeros, node.integer("quantize_axis", 1), node.integer("block_size", 128)});
  return take(table, node.integer("gather_axis", 0), node[1]);
}
const Op kGatherBlockQuantized("com.microsoft.GatherBlockQuantized", gatherFromBlocks);

} // namespace
} // namespace pumice::onnx
