// The fused operators that nn.MultiheadAttention and nn.TransformerEncoderLayer use for inference.
#include "Common/Compose.h"
#include "Common/Lowering.h"
#include "Common/Products.h"

namespace pumice::ops {
namespace {

Tensor linearLayer(Builder &b, const Tensor &x, const Tensor &weight, const Tensor &bias) {
  return applyOperator(b, "aten.linear.default", {x, weight, bias})[0];
}

/// The mask with the axes of the scores. A key is hidden where it is not zero.
Tensor maskOfScores(Builder &b, const Tensor &mask, std::optional<int64_t> type) {
  constexpr int64_t kPaddingMask = 1;
  if (mask.rank() != 2 || type != kPaddingMask)
    return mask;
  return reshape(b, mask, {mask.size(0), 1, 1, mask.size(1)});
}

/// The result, and the weights of the keys.
Tensors multiHeadAttention(Builder &b, const Tensor &query, const Tensor &key, const Tensor &value,
                           Expr width, Expr heads, const Tensor &qkvWeight, const Tensor &qkvBias,
                           const Tensor &outWeight, const Tensor &outBias, const MaybeTensor &mask,
                           bool givesWeights, bool averagesWeights,
                           std::optional<int64_t> maskType) {
  Expr depth = inferSizes(b, {heads, -1}, width)[1];
  auto project = [&](const Tensor &x, int part) {
    Tensor projected = linearLayer(b, x, narrow(b, qkvWeight, 0, part * width, width),
                                   narrow(b, qkvBias, 0, part * width, width));
    return transpose(b, reshape(b, projected, {x.size(0), x.size(1), heads, depth}), 1, 2);
  };
  Tensor queries = project(query, 0), keys = project(key, 1), values = project(value, 2);
  DType wide = computeType(query.dtype());
  Tensor products = matmul(b, queries, transpose(b, keys, 2, 3), wide);
  const Shape &shape = products.shape();
  MaybeTensor hidden = mask ? MaybeTensor(maskOfScores(b, *mask, maskType)) : std::nullopt;
  if (hidden)
    guardBroadcast(b, hidden->shape(), shape);
  Scalar factor = Scalar::of(trueDiv(1, Expr::apply(ExprKind::RealSqrt, {toReal(depth)})), wide);
  Tensor scores = b.map(shape, wide, [&](const Index &at) {
    Scalar score = products(at) * factor;
    return hidden ? select(Operand(*hidden)(at, shape, DType::Bool), -infinityLike(score), score)
                  : score;
  });
  Tensor weights = softmax(b, scores, -1, wide, false);
  Tensor mixed = transpose(b, matmul(b, weights, values, query.dtype()), 1, 2);
  Tensor result = linearLayer(b, reshape(b, mixed, query.shape()), outWeight, outBias);
  if (!givesWeights)
    return {result, full(b, {0}, query.dtype(), {})};
  return {result, averagesWeights ? meanOf(b, {shape, {1}, false}, query.dtype(), weights)
                                  : convert(b, weights, query.dtype())};
}
const Op kMultiHeadAttention(
    "_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, "
    "int num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, "
    "Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True, "
    "int? mask_type=None) -> (Tensor, Tensor)",
    {dtypes("query", kFloats), ranks("query", 3, 3), ranks("key", 3, 3), ranks("value", 3, 3)},
    multiHeadAttention);

Tensor encoderLayer(Builder &b, const Tensor &source, Expr width, Expr heads,
                    const Tensor &qkvWeight, const Tensor &qkvBias, const Tensor &outWeight,
                    const Tensor &outBias, bool usesGelu, bool normalizesFirst, Number eps,
                    const Tensor &firstGain, const Tensor &firstShift, const Tensor &secondGain,
                    const Tensor &secondShift, const Tensor &upWeight, const Tensor &upBias,
                    const Tensor &downWeight, const Tensor &downBias, const MaybeTensor &mask,
                    std::optional<int64_t> maskType) {
  auto withResidual = [&](const Tensor &x, const Tensor &gain, const Tensor &shift,
                          const std::function<Tensor(const Tensor &)> &block) {
    auto normalized = [&](const Tensor &y) {
      return applyOperator(b, "aten.layer_norm.default", {y, Shape{width}, gain, shift, eps})[0];
    };
    Tensor sum = combined(b, ScalarOp::Add, x, block(normalizesFirst ? normalized(x) : x));
    return normalizesFirst ? sum : normalized(sum);
  };
  Tensor attended = withResidual(source, firstGain, firstShift, [&](const Tensor &x) {
    return multiHeadAttention(b, x, x, x, width, heads, qkvWeight, qkvBias, outWeight, outBias,
                              mask, false, false, maskType)[0];
  });
  return withResidual(attended, secondGain, secondShift, [&](const Tensor &x) {
    Tensor active = applyOperator(b, usesGelu ? "aten.gelu.default" : "aten.relu.default",
                                  {linearLayer(b, x, upWeight, upBias)})[0];
    return linearLayer(b, active, downWeight, downBias);
  });
}
const Op kEncoderLayer(
    "_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, Tensor qkv_weight, "
    "Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool norm_first, "
    "float eps, Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, "
    "Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1, Tensor ffn_weight_2, "
    "Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None) -> Tensor",
    {dtypes("src", kFloats), ranks("src", 3, 3)}, encoderLayer);

} // namespace
} // namespace pumice::ops
