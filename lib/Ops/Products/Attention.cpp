// Attention, spelled out. A later pass finds it again, in this form or in the decomposed one.
#include "Common/Lowering.h"
#include "Common/Products.h"

namespace pumice::ops {
namespace {

/// Gives each of the query's heads the key or value head of its group.
Tensor shareHeads(Builder &b, const Tensor &shared, const Tensor &query) {
  require(shared.rank() > 2 && query.rank() > 2, "grouped queries need a dimension of heads");
  size_t axis = shared.rank() - 3;
  Expr heads = query.size(query.rank() - 3);
  Expr groups = shared.size(axis);
  if (heads == groups)
    return shared;
  b.guard(either(isLess(0, groups), isEqual(heads, 0)), "the keys and values have no heads");
  Expr group = max(inferSizes(b, {-1, max(groups, 1)}, heads)[0], 1);
  return view(b, shared, replaced(shared.shape(), axis, heads),
              [&](const Index &at) { return replaced(at, axis, floorDiv(at[axis], group)); });
}

Scalar applyMask(Scalar score, const Tensor &mask, const Index &at, const Shape &shape) {
  if (mask.dtype() != DType::Bool)
    return score + Operand(mask)(at, shape, score.type());
  return select(Operand(mask)(at, shape, DType::Bool), score, -infinityLike(score));
}

Tensor attention(Builder &b, const Tensor &query, Tensor key, Tensor value, const MaybeTensor &mask,
                 double dropout, bool isCausal, std::optional<Number> scale, bool groupsQueries) {
  require(dropout == 0, "dropout_p is ", dropout, ", as in training; call eval() before exporting");
  if (groupsQueries) {
    key = shareHeads(b, key, query);
    value = shareHeads(b, value, query);
  }
  DType wide = computeType(query.dtype());
  Tensor products = matmul(b, query, transpose(b, key, -2, -1), wide);
  Shape shape = mask ? broadcastShapes(b, products.shape(), mask->shape()) : products.shape();
  Expr depth = toReal(max(query.shape().back(), 1));
  Number factor = scale.value_or(Number{trueDiv(1, Expr::apply(ExprKind::RealSqrt, {depth}))});
  Tensor scores = b.map(shape, wide, [&](const Index &at) {
    Scalar score = Operand(products)(at, shape, wide) * factor.as(wide);
    if (isCausal)
      score = select(holds(isAtMost(at.back(), at[at.size() - 2])), score, -infinityLike(score));
    return mask ? applyMask(score, *mask, at, shape) : score;
  });
  return matmul(b, softmax(b, scores, -1, wide, true), value, query.dtype());
}
const Op kAttention(
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
    "float dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> "
    "Tensor",
    {dtypes("query", kFloats), dtypes("attn_mask", kFloats | kBool), ranks("query", 2),
     ranks("key", 2), ranks("value", 2)},
    attention);

} // namespace
} // namespace pumice::ops
