// Shorthand for the ATen calls that translations are written in. Axes may count from the end.
#pragma once

#include "Limits.h"
#include "Writer/Writer.h"

namespace pumice::onnx {

/// Writer::call, for arguments among which is a tensor.
Value call(std::string_view op, const Args &arguments);

/// A call that broadcasts its arguments, each a tensor or a number. They have one dtype, except for
/// the condition of `where`.
Value pointwise(std::string_view op, Args arguments);
inline Value operator+(const Arg &a, const Arg &b) { return pointwise("add.Tensor", {a, b}); }
inline Value operator-(const Arg &a, const Arg &b) { return pointwise("sub.Tensor", {a, b}); }
inline Value operator*(const Arg &a, const Arg &b) { return pointwise("mul.Tensor", {a, b}); }
/// For floats.
inline Value operator/(const Arg &a, const Arg &b) { return pointwise("div.Tensor", {a, b}); }
inline Value operator&(const Value &a, const Value &b) { return pointwise("logical_and", {a, b}); }
inline Value operator|(const Value &a, const Value &b) { return pointwise("logical_or", {a, b}); }
inline Value operator~(const Value &a) { return call("logical_not", {a}); }
inline Value equal(const Arg &a, const Arg &b) { return pointwise("eq.Tensor", {a, b}); }
inline Value less(const Arg &a, const Arg &b) { return pointwise("lt.Tensor", {a, b}); }
inline Value atMost(const Arg &a, const Arg &b) { return pointwise("le.Tensor", {a, b}); }
inline Value minimum(const Arg &a, const Arg &b) { return pointwise("minimum", {a, b}); }
inline Value maximum(const Arg &a, const Arg &b) { return pointwise("maximum", {a, b}); }
inline Value where(const Value &condition, const Arg &ifTrue, const Arg &ifFalse) {
  return pointwise("where.self", {condition, ifTrue, ifFalse});
}
inline Value clamped(const Value &x, const Arg &lowest, const Arg &highest) {
  return minimum(maximum(x, lowest), highest);
}
/// Integers round toward zero.
Value quotient(const Value &a, const Arg &b);

Value to(const Value &x, DType dtype);
/// Halves as f32.
inline Value widened(const Value &x) { return to(x, computeType(x.dtype())); }
Value sum(const Value &x, const Ints &axes, bool keepsAxes = false);
inline Value matmul(const Value &a, const Value &b) { return call("matmul", {a, b}); }

Value full(Writer &writer, const Shape &shape, DType dtype, Expr element);
/// 0, 1, ... up to, but without, `count`.
Value arange(Writer &writer, Expr count, DType dtype = DType::I32);
/// The same for the size of an axis of `x`, shaped to broadcast along it.
Value positionsAlong(const Value &x, int64_t axis, DType dtype = DType::I32);
/// Minus infinity, or the lowest integer; and the opposite.
Expr lowestOf(DType dtype);
Expr highestOf(DType dtype);

Value reshape(const Value &x, const Shape &shape);
Value unsqueeze(const Value &x, int64_t axis);
/// Appends axes of size 1, so that the first axis of `x` broadcasts along `axis` of `rank`.
Value alignedAt(const Value &x, int64_t axis, size_t rank);
Value permute(const Value &x, const Ints &axes);
Value transpose(const Value &x, int64_t first, int64_t second);
Value moveAxis(const Value &x, int64_t from, int64_t to);
Value flip(const Value &x, int64_t axis);
Value expand(const Value &x, const Shape &shape);
/// Python's slicing.
Value slice(const Value &x, int64_t axis, Expr start, Expr end, Expr step = 1);
/// Calls in which the range leaves the axis are refused.
Value narrow(const Value &x, int64_t axis, Expr start, Expr length);
/// Drops the axis.
Value pick(const Value &x, int64_t axis, Expr position);
/// Where each part begins, of parts that must fill `length`. `list` may hold their sizes.
Shape startsOfParts(Writer &writer, const Shape &sizes, const MaybeValue &list, Expr length);
/// Puts the axes of `positions` in place of `axis`.
Value take(const Value &x, int64_t axis, const Value &positions);
Value cat(const Values &parts, int64_t axis);
Value stack(const Values &parts, int64_t axis);
/// Each element `count` times in a row.
Value repeatEach(const Value &x, int64_t axis, Expr count);
/// The amounts are for the last axes. A negative one crops.
Value pad(const Value &x, const Shape &before, const Shape &after, Expr fill = 0,
          const std::string &mode = "constant");

/// The axes from `first` up to, but without, `last`, and their sizes.
Ints axesBetween(size_t first, size_t last);
Shape sizesBetween(const Shape &shape, size_t first, size_t last);
/// Joins two shapes, or two lists of values.
template <class T> std::vector<T> operator+(std::vector<T> front, const std::vector<T> &back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// Pads have two numbers for each axis.
inline constexpr int64_t kLongestListForAxes = 2 * kMaxModelRank;
/// Each element, of no more than `most`. The host reads those that it does not know.
std::vector<Expr> readAll(const Value &x, int64_t most = kLongestListForAxes);
/// Refuses the node unless they are the same at every call. `what` names them.
Ints constantsOf(const std::vector<Expr> &numbers, std::string_view what);
Ints constantsOf(const Value &x, std::string_view what);
int64_t constantOf(Expr number, std::string_view what);

/// A size that a slice of a table was cut to is the other one in every valid call. Gives `x` with
/// such sizes replaced by those of `shape`, which it broadcasts with, and refuses other calls.
Value withSizesOf(const Value &x, const Shape &shape);

/// Splits each byte of the last axis into unsigned integers of `bits` bits, the low ones first.
Value unpackBits(const Value &bytes, int64_t bits);
/// A tensor of the file, which may be packed.
Value storedValue(Writer &writer, const std::string &name, const StoredTensor &stored);

} // namespace pumice::onnx
