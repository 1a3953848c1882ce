// ONNX Runtime's attention operators.
#include "Operators/Attention.h"
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

void readScale(Node &node, Attention &attention) {
  if (double scale = node.real("scale", 0); scale != 0)
    attention.scale = scale;
}

/// A key that padding hides loses 10,000 from its score. One in the future is not seen at all.
void applyPadding(Node &node, Attention &attention, const MaybeValue &mask, Expr past) {
  readScale(node, attention);
  double filter = node.real("mask_filter_value", -10000);
  if (node.flag("unidirectional"))
    attention.causalOffset = past;
  if (!mask)
    return;
  require(mask->rank() >= 1 && mask->rank() <= 3, "its mask has rank ", mask->rank());
  Value isKept = mask->rank() > 1 ? less(0, unsqueeze(*mask, 1)) : *mask;
  if (mask->rank() == 1) {
    Expr isLengths = isEqual(mask->size(0), attention.query.size(0));
    require(isLengths != 0, "its mask holds more than a length for each row");
    node.writer().guard(isLengths, "its mask must hold one length for each row");
    isKept = less(attention.keyPositions(), alignedAt(*mask, 0, 4));
  } else if (mask->rank() == 2) {
    isKept = unsqueeze(isKept, 1);
  }
  attention.addBias(where(isKept, node.writer().scalar(attention.query.dtype(), 0), filter));
}

/// It projects its input itself, and keeps keys and values in one cache.
Results projectAndAttend(Node &node) {
  require(!node.flag("do_rotary") && !node.flag("past_present_share_buffer"),
          "it rotates, or shares the buffer of its cache");
  node.ignore("rotary_embedding_dim");
  Value projected = call("linear", {node[0], transpose(node[1], 0, 1), node.optional(2)});
  Ints given = node.integers("qkv_hidden_sizes");
  Shape widths =
      given.empty() ? Shape(3, floorDiv(projected.size(2), 3)) : Shape(given.begin(), given.end());
  MaybeValue past = node.optional(4);
  Values operands;
  Expr start = 0;
  for (int64_t part = 0; part < 3; start += widths[part++]) {
    Value x = splitHeads(narrow(projected, 2, start, widths.at(part)), node.integer("num_heads"));
    operands.push_back(past && part > 0 ? cat({pick(*past, 0, part - 1), x}, 2) : x);
  }
  Attention attention{operands[0], operands[1], operands[2], {}, 0, node.optional(5)};
  applyPadding(node, attention, node.optional(3), past ? past->size(3) : 0);
  return {joinHeads(attention.result()),
          node.wants(1) ? MaybeValue(stack({operands[1], operands[2]}, 0)) : std::nullopt};
}
const Op kProjectingAttention(
    "com.microsoft.Attention", projectAndAttend,
    "No `do_rotary` or shared cache. A mask has rank 2 or 3, or holds lengths");

Results attendWithHeads(Node &node) {
  require(node[0].rank() == 3 && node.optional(1) && node.optional(2) && node[1].rank() <= 4,
          "its operands are packed together");
  Values operands;
  Expr start = 0;
  for (size_t part = 0; part < 3; ++part) {
    // Keys and values that are already split have had their bias.
    Value x = node[part];
    if (MaybeValue bias = node.optional(3); bias && x.rank() == 3)
      x = x + narrow(*bias, 0, start, x.size(2));
    start += node[0].size(2);
    if (x.rank() == 3)
      x = splitHeads(x, node.integer("num_heads"));
    operands.push_back(part > 0 && node.optional(5 + part) ? cat({node[5 + part], x}, 2) : x);
  }
  Attention attention{operands[0], operands[1], operands[2], {}, 0, node.optional(5)};
  applyPadding(node, attention, node.optional(4), node.optional(6) ? node[6].size(2) : 0);
  return {joinHeads(attention.result()), attention.key, attention.value};
}
const Op kMultiHeadAttention("com.microsoft.MultiHeadAttention", attendWithHeads,
                             "Separate operands. No shared cache");

/// Row `b` of the cache keeps its first `kept[b]` entries, takes the new ones, and is zero beyond.
Value appendToCache(const MaybeValue &past, const Value &fresh, const Value &kept, Expr length) {
  Value offsets = unsqueeze(arange(fresh.writer(), length), 1) - kept;
  Value sources = to(clamped(offsets, 0, fresh.size(2) - 1), DType::I64);
  Value placed =
      where(less(offsets, fresh.size(2)), call("take_along_dim", {fresh, sources, 2}), 0);
  if (!past)
    return placed;
  return where(less(offsets, 0), pad(*past, {0, 0}, {length - past->size(2), 0}), placed);
}

Results attendInGroups(Node &node) {
  Writer &writer = node.writer();
  int64_t heads = node.integer("num_heads"), shared = node.integer("kv_num_heads");
  expect(heads > 0 && shared > 0 && heads + shared < INT32_MAX, "its numbers of heads are wrong");
  Values operands;
  if (node.optional(1)) {
    operands = {splitHeads(node[0], heads), splitHeads(node[1], shared),
                splitHeads(node[2], shared)};
  } else {
    Value all = splitHeads(node[0], heads + 2 * shared);
    operands = {narrow(all, 1, 0, heads), narrow(all, 1, heads, shared),
                narrow(all, 1, heads + shared, shared)};
  }
  Expr count = operands[0].size(2), total = writer.read(node[6]);
  // `seqlens_k` is each row's total length, less 1. A first prompt has no past, even if padded.
  Value lengths = reshape(node[5], {operands[0].size(0), 1, 1, 1}) + 1;
  Value kept = where(writer.scalar(DType::Bool, isEqual(count, total)), 0, lengths - count);
  Value positions = unsqueeze(arange(writer, count), 1) + kept;

  bool isInterleaved = node.flag("rotary_interleaved");
  for (size_t position : {7, 8, 9})
    node.ignore(position);
  if (node.flag("do_rotary")) {
    require(!node.optional(9), "it is given positions");
    Value rows = pick(positions, 3, 0);
    for (size_t part : {0, 1})
      operands[part] = rotate(operands[part], call("embedding", {node[7], rows}),
                              call("embedding", {node[8], rows}), isInterleaved);
  }
  Expr length = max(total, node.optional(3) ? node[3].size(2) : count);
  Attention attention{operands[0], appendToCache(node.optional(3), operands[1], kept, length),
                      appendToCache(node.optional(4), operands[2], kept, length)};
  readScale(node, attention);
  attention.softcap = node.real("softcap", 0);
  require(node.integer("smooth_softmax", 0) != 1 && !node.flag("qk_output"),
          "its softmax is smooth, or it gives its scores");
  attention.restrict(atMost(attention.keyPositions(), positions));
  if (int64_t window = node.integer("local_window_size", -1); window >= 0)
    attention.restrict(
        less(positions - std::min<int64_t>(window, INT32_MAX), attention.keyPositions()));
  return {joinHeads(attention.result()), attention.key, attention.value};
}
const Op kGroupQueryAttention("com.microsoft.GroupQueryAttention", attendInGroups,
                              "No positions, bias, sinks or quantized cache");

} // namespace
} // namespace pumice::onnx
