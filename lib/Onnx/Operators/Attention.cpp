#include "Operators/Attention.h"

#include "Reader/Node.h"

namespace pumice::onnx {

Value splitHeads(const Value &x, int64_t heads) {
  expect(x.rank() == 3 && heads > 0, "it cannot split ", x.shape(), " into ", heads, " heads");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, floorDiv(x.size(2), heads)}), 1, 2);
}

Value joinHeads(const Value &x) {
  return reshape(transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

MaybeValue Attention::wholeMask() const {
  Attention masked = *this;
  if (causalOffset)
    masked.restrict(atMost(keyPositions(), queryPositions() + *causalOffset));
  if (masked.isSeen && bias)
    return where(*masked.isSeen, bias, lowestOf(bias->dtype()));
  return bias ? bias : masked.isSeen;
}

Value Attention::result() const {
  if (softcap > 0)
    return stages().back();
  bool isPlainlyCausal = causalOffset == Expr(0) && !bias && !isSeen;
  return call("scaled_dot_product_attention",
              {query, key, value, isPlainlyCausal ? std::nullopt : wholeMask(), 0.0,
               isPlainlyCausal, scale ? Arg(*scale) : Arg(), query.size(1) != key.size(1)});
}

Values Attention::stages() const {
  auto shared = [&](const Value &x) {
    return repeatEach(widened(x), 1, floorDiv(query.size(1), max(x.size(1), 1)));
  };
  Expr factor =
      scale ? Expr::real(*scale) : trueDiv(1, Expr::apply(ExprKind::RealSqrt, {query.size(3)}));
  Value products = matmul(widened(query), transpose(shared(key), 2, 3)) * factor;
  Value capped = softcap > 0 ? call("tanh", {products / softcap}) * softcap : products;
  Value scores = capped;
  if (MaybeValue mask = wholeMask())
    scores = mask->dtype() == DType::Bool ? where(*mask, capped, lowestOf(capped.dtype()))
                                          : capped + to(*mask, capped.dtype());
  Value weights = call("_safe_softmax", {scores, -1});
  Values all = {products, capped, scores, weights, matmul(weights, shared(value))};
  for (Value &stage : all)
    stage = to(stage, query.dtype());
  return all;
}

Value rotate(const Value &x, const Value &cosines, const Value &sines, bool isInterleaved) {
  Expr pairs = cosines.size(-1);
  auto part = [&](int64_t number) {
    return isInterleaved ? slice(narrow(x, -1, 0, 2 * pairs), -1, number, 2 * pairs, 2)
                         : narrow(x, -1, pairs * number, pairs);
  };
  Values turned = {part(0) * cosines - part(1) * sines, part(1) * cosines + part(0) * sines};
  if (isInterleaved)
    turned = {
        reshape(stack(turned, -1), sizesBetween(x.shape(), 0, x.rank() - 1) + Shape{2 * pairs})};
  if (x.size(-1) != 2 * pairs)
    turned.push_back(narrow(x, -1, 2 * pairs, x.size(-1) - 2 * pairs));
  return cat(turned, -1);
}

namespace {

Results attend(Node &node) {
  bool isFlat = node[0].rank() == 3;
  auto operand = [&](size_t position, const char *heads, MaybeValue past) {
    Value x = isFlat ? splitHeads(node[position], node.integer(heads)) : node[position];
    return past ? cat({*past, x}, 2) : x;
  };
  Attention attention{operand(0, "q_num_heads", {}), operand(1, "kv_num_heads", node.optional(4)),
                      operand(2, "kv_num_heads", node.optional(5))};
  if (node.has("scale"))
    attention.scale = node.real("scale");
  attention.softcap = node.real("softcap", 0);
  if (node.flag("is_causal"))
    attention.causalOffset = node.optional(4) ? node[4].size(2) : 0;
  if (MaybeValue mask = node.optional(3)) {
    // Since opset 24, keys beyond a short mask are not seen.
    Expr missing = node.opset() < 24 ? 0 : attention.key.size(2) - mask->size(-1);
    bool isBool = mask->dtype() == DType::Bool;
    Value whole = pad(isBool ? *mask : to(*mask, attention.query.dtype()), {0}, {missing},
                      isBool ? 0 : lowestOf(DType::F32));
    isBool ? attention.restrict(whole) : attention.addBias(whole);
  }
  if (MaybeValue lengths = node.optional(6)) {
    require(!attention.causalOffset, "it is causal and has nonpad_kv_seqlen, which ONNX Runtime "
                                     "and the standard align differently");
    attention.restrict(less(to(attention.keyPositions(), DType::I64), alignedAt(*lengths, 0, 4)));
  }
  Values stages = node.wants(3) ? attention.stages() : Values{attention.result()};
  return {isFlat ? joinHeads(stages.back()) : stages.back(), attention.key, attention.value,
          stages.at(node.wants(3) ? node.integer("qk_matmul_output_mode", 0) : 0)};
}
const Op kAttention("Attention", attend, "Not both `is_causal` and `nonpad_kv_seqlen`");

/// The standard's operator takes positions last, and may do without. ONNX Runtime's takes them
/// second, and one position stands for the first of a run.
Value rotateEmbedding(Node &node) {
  bool isStandard = node.op() == "RotaryEmbedding";
  Value x = node[0];
  MaybeValue positions = node.optional(isStandard ? 3 : 1);
  Value cosines = node[isStandard ? 1 : 2], sines = node[isStandard ? 2 : 3];
  int64_t heads = node.integer("num_heads", 0), turned = node.integer("rotary_embedding_dim", 0);
  require(node.real("scale", 1) == 1 && !node.flag("is_packed_batching"),
          "it is scaled, or its batch is packed");
  if (x.rank() == 3 && heads == 0)
    heads = constantOf(floorDiv(x.size(2), max(2 * cosines.size(-1), 1)), "its number of heads");
  Value split = x.rank() == 3 ? splitHeads(x, heads) : x;
  if (positions && positions->rank() < 2)
    positions =
        unsqueeze(reshape(*positions, {}) + arange(node.writer(), split.size(2), DType::I64), 0);
  auto table = [&](const Value &whole) {
    Value rows = unsqueeze(positions ? call("embedding", {whole, positions}) : whole, 1);
    return narrow(rows, -1, 0, floorDiv(turned > 0 ? turned : split.size(3), 2));
  };
  Value result = rotate(split, table(cosines), table(sines), node.flag("interleaved"));
  return x.rank() == 3 ? joinHeads(result) : result;
}
const Op kRotaryEmbedding("RotaryEmbedding com.microsoft.RotaryEmbedding", rotateEmbedding);

} // namespace
} // namespace pumice::onnx
