// What the standard's attention and ONNX Runtime's have in common.
#pragma once

#include "Writer/Aten.h"

namespace pumice::onnx {

/// From [batch, length, heads * depth] to [batch, heads, length, depth], and back.
Value splitHeads(const Value &x, int64_t heads);
Value joinHeads(const Value &x);

/// The operands are [batch, heads, length, depth]. Queries may share keys in groups.
struct Attention {
  Value query;
  Value key;
  Value value;
  /// By default, one over the root of the depth.
  std::optional<double> scale;
  double softcap = 0;
  /// Added to the scores.
  MaybeValue bias;
  /// Where this is false, a key is not seen.
  MaybeValue isSeen;
  /// A query sees the keys up to its own position plus this.
  std::optional<Expr> causalOffset;

  void addBias(const Value &term) { bias = bias ? bias + term : term; }
  void restrict(const Value &mask) { isSeen = isSeen ? *isSeen & mask : mask; }
  /// Positions that broadcast with the scores.
  Value queryPositions() const { return unsqueeze(arange(query.writer(), query.size(2)), 1); }
  Value keyPositions() const { return arange(key.writer(), key.size(2)); }

  Value result() const;
  /// The scaled products, those after the cap, those after the mask, the weights and the result.
  Values stages() const;

private:
  MaybeValue wholeMask() const;
};

/// Turns pairs of the leading features of `x`. The tables broadcast, with one column for each pair.
Value rotate(const Value &x, const Value &cosines, const Value &sines, bool isInterleaved);

} // namespace pumice::onnx
