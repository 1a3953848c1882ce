#include "Operators/Normalization.h"

#include "Reader/Node.h"

namespace pumice::onnx {

Value layerNorm(const Value &x, int64_t axis, const Value &scale, const MaybeValue &bias,
                double epsilon) {
  Shape shape = sizesBetween(x.shape(), x.wrap(axis), x.rank());
  if (scale.shape() == shape && bias.value_or(scale).shape() == shape)
    return call("layer_norm", {x, shape, scale, bias, epsilon});
  Value scaled = call("layer_norm", {x, shape, {}, {}, epsilon}) * scale;
  return bias ? scaled + bias : scaled;
}

namespace {

constexpr double kUsualEpsilon = 1e-5;

/// The result has the dtype of the scale.
Value rmsNorm(const Value &x, int64_t axis, const Value &scale, double epsilon) {
  Shape shape = sizesBetween(x.shape(), x.wrap(axis), x.rank());
  if (scale.shape() == shape && scale.dtype() == x.dtype())
    return call("rms_norm", {x, shape, scale, epsilon});
  return to(call("rms_norm", {x, shape, {}, epsilon}), scale.dtype()) * scale;
}

Results normalizeLayer(Node &node) {
  Value x = node[0];
  int64_t axis = x.wrap(node.integer("axis", -1));
  double epsilon = node.real("epsilon", kUsualEpsilon);
  Results results = {layerNorm(x, axis, node[1], node.optional(2), epsilon)};
  if (!node.wants(1) && !node.wants(2))
    return results;
  Values all =
      node.writer().call("native_layer_norm",
                         {widened(x), sizesBetween(x.shape(), axis, x.rank()), {}, {}, epsilon}, 3);
  DType stash = node.dtype("stash_type", DType::F32);
  return {results[0], to(all[1], stash), to(all[2], stash)};
}
const Op kLayerNormalization("LayerNormalization", normalizeLayer);

const Op kRmsNormalization("RMSNormalization SimplifiedLayerNormalization", [](Node &node) {
  return rmsNorm(node[0], node.integer("axis", -1), node[1], node.real("epsilon", kUsualEpsilon));
});

/// The fourth output is the sum before the norm.
Results normalizeSum(Node &node) {
  bool isSimplified = node.op().find("Simplified") != std::string::npos;
  Value x = node[0] + node[1];
  if (MaybeValue bias = node.optional(isSimplified ? 3 : 4))
    x = x + bias;
  double epsilon = node.real("epsilon", 1e-12);
  return {isSimplified ? rmsNorm(x, -1, node[2], epsilon)
                       : layerNorm(x, -1, node[2], node.optional(3), epsilon),
          std::nullopt, std::nullopt, x};
}
const Op kSkipNormalization(
    "com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization",
    normalizeSum, "No outputs of statistics");

/// Its second output is the length of each row's mask.
Results normalizeEmbeddings(Node &node) {
  Value ids = node[0];
  Value positions = node.optional(8) ? node[8] : arange(node.writer(), ids.size(1));
  Value x = take(node[2], 0, ids) + take(node[3], 0, positions);
  if (node.optional(1))
    x = x + take(node[4], 0, node[1]);
  node.ignore("mask_index_type");
  Value lengths = node.optional(7) ? sum(to(equal(node[7], 1), DType::I32), {1})
                                   : full(node.writer(), {ids.size(0)}, DType::I32, 0);
  return {layerNorm(x, -1, node[5], node[6], node.real("epsilon", 1e-12)), lengths, x};
}
const Op kEmbedNormalization("com.microsoft.EmbedLayerNormalization", normalizeEmbeddings);

Value normalizeBatch(Node &node) {
  require(!node.flag("training_mode") && !node.wants(1), "it is in training mode");
  require(node.flag("spatial", true), "it has statistics for each element, with spatial=0");
  Value x = node[0].rank() == 1 ? unsqueeze(node[0], 1) : node[0];
  return reshape(call("batch_norm", {x, node[1], node[2], node[3], node[4], false, 0.0,
                                     node.real("epsilon", kUsualEpsilon), false}),
                 node[0].shape());
}
const Op kBatchNormalization("BatchNormalization", normalizeBatch, "Not in training mode");

const Op kInstanceNormalization("InstanceNormalization", [](Node &node) {
  return call(
      "instance_norm",
      {node[0], node[1], node[2], {}, {}, true, 0.0, node.real("epsilon", kUsualEpsilon), false});
});

/// Before opset 21, the scale and the bias are for each group.
const Op kGroupNormalization("GroupNormalization", [](Node &node) {
  int64_t groups = node.integer("num_groups");
  expect(groups > 0, "it has ", groups, " groups");
  Expr copies = node.opset() < 21 ? floorDiv(node[0].size(1), groups) : 1;
  return call("group_norm", {node[0], groups, repeatEach(node[1], 0, copies),
                             repeatEach(node[2], 0, copies), node.real("epsilon", kUsualEpsilon)});
});

const Op kLpNormalization("LpNormalization", [](Node &node) {
  Value x = widened(node[0]);
  Value norm = call("linalg_vector_norm",
                    {x, node.integer("p", 2), Ints{x.wrap(node.integer("axis", -1))}, true});
  return to(where(equal(norm, 0), 0, x / norm), node[0].dtype());
});

const Op kLocalResponse("LRN", [](Node &node) {
  Value x = widened(node[0]);
  int64_t size = node.integer("size");
  expect(size > 0, "its size is ", size);
  Value squares = pad(moveAxis(x * x, 1, -1), {(size - 1) / 2}, {size / 2});
  Value sums = moveAxis(sum(call("unfold", {squares, -1, size, 1}), {-1}), -1, 1);
  Value base = sums * (node.real("alpha", 1e-4) / static_cast<double>(size)) + node.real("bias", 1);
  return to(x / pointwise("pow.Tensor_Tensor", {base, node.real("beta", 0.75)}), node[0].dtype());
});

} // namespace
} // namespace pumice::onnx
