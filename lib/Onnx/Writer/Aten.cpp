#include "Writer/Aten.h"

#include "Writer/Elements.h"

#include <cmath>
#include <numeric>

namespace pumice::onnx {
namespace {

MaybeValue firstTensor(const Args &arguments) {
  for (const Arg &argument : arguments)
    if (MaybeValue tensor = argument.tensor ? argument.tensor : firstTensor(argument.items))
      return tensor;
  return std::nullopt;
}

/// `size`, as if no slice were cut short by a fixed size.
Expr uncut(Expr size) {
  return rewrite(size, [](Expr part) -> std::optional<Expr> {
    if (part.kind() == ExprKind::Min)
      for (size_t side : {0, 1})
        if (part->operands[side].constant().value_or(0) > 1)
          return uncut(part->operands[1 - side]);
    return std::nullopt;
  });
}

} // namespace

Value call(std::string_view op, const Args &arguments) {
  return firstTensor(arguments).value().writer().call(op, arguments);
}

Value withSizesOf(const Value &x, const Shape &shape) {
  Value result = x;
  for (size_t back = 1; back <= std::min(x.rank(), shape.size()); ++back) {
    auto axis = static_cast<int64_t>(x.rank() - back);
    Expr own = x.size(axis), other = shape[shape.size() - back];
    if (own == other || own.constant() || other.constant() || uncut(own) != other)
      continue;
    x.writer().guard(isAtMost(other, own),
                     concat("the size ", other, " must not exceed the table that is sliced to it"));
    result = narrow(result, axis, 0, other);
  }
  return result;
}

Value pointwise(std::string_view op, Args arguments) {
  Writer &writer = firstTensor(arguments).value().writer();
  for (Arg &argument : arguments)
    for (const Arg &other : arguments)
      if (argument.tensor && other.tensor)
        argument = withSizesOf(*argument.tensor, other.tensor->shape());
  // A lone known element goes as a number, as it does from an archive.
  size_t first = op == "where.self" ? 1 : 0;
  for (size_t position = first; position < arguments.size() && arguments.size() == first + 2;
       ++position) {
    MaybeValue own = arguments[position].tensor, other = arguments[2 * first + 1 - position].tensor;
    if (own && own->only() && other && !(*other)->elements && own->rank() <= other->rank() &&
        own->dtype() == other->dtype() && own->dtype() != DType::Bool)
      arguments[position] = *own->only();
  }
  return writer.call(op, arguments);
}

Value quotient(const Value &a, const Arg &b) {
  return isFloating(a.dtype()) ? a / b : pointwise("div.Tensor_mode", {a, b, "trunc"});
}

Value to(const Value &x, DType dtype) {
  return x.dtype() == dtype ? x : call("_to_copy", {x, dtype});
}

Value sum(const Value &x, const Ints &axes, bool keepsAxes) {
  return call("sum.dim_IntList", {x, axes, keepsAxes, x.dtype()});
}

Value full(Writer &writer, const Shape &shape, DType dtype, Expr element) {
  return writer.call("full", {shape, element, dtype});
}

Value arange(Writer &writer, Expr count, DType dtype) {
  return writer.call("arange.start_step", {0, count, 1, dtype});
}

Value positionsAlong(const Value &x, int64_t axis, DType dtype) {
  return alignedAt(arange(x.writer(), x.size(axis), dtype), x.wrap(axis), x.rank());
}

Expr lowestOf(DType dtype) {
  return isFloating(dtype) ? Expr::real(-INFINITY) : rangeOf(dtype).lower;
}

Expr highestOf(DType dtype) {
  return isFloating(dtype) ? Expr::real(INFINITY) : rangeOf(dtype).upper;
}

Value reshape(const Value &x, const Shape &shape) {
  return shape == x.shape() ? x : call("reshape", {x, shape});
}

Value unsqueeze(const Value &x, int64_t axis) {
  auto count = static_cast<int64_t>(x.rank()) + 1;
  expect(-count <= axis && axis < count, "axis ", axis, " is out of range for rank ", count);
  Shape shape = x.shape();
  shape.insert(shape.begin() + (axis + count) % count, 1);
  return reshape(x, shape);
}

Value alignedAt(const Value &x, int64_t axis, size_t rank) {
  expect(axis >= 0 && axis + x.rank() <= rank, "a tensor of ", x.shape(), " does not fit at axis ",
         axis, " of rank ", rank);
  return reshape(x, x.shape() + Shape(rank - axis - x.rank(), 1));
}

Value permute(const Value &x, const Ints &axes) {
  return axes == axesBetween(0, x.rank()) ? x : call("permute", {x, axes});
}

Value transpose(const Value &x, int64_t first, int64_t second) {
  Ints axes = axesBetween(0, x.rank());
  std::swap(axes[x.wrap(first)], axes[x.wrap(second)]);
  return permute(x, axes);
}

Value moveAxis(const Value &x, int64_t from, int64_t to) {
  Ints axes = axesBetween(0, x.rank());
  axes.erase(axes.begin() + x.wrap(from));
  axes.insert(axes.begin() + x.wrap(to), x.wrap(from));
  return permute(x, axes);
}

Value flip(const Value &x, int64_t axis) { return call("flip", {x, Ints{x.wrap(axis)}}); }

Value expand(const Value &x, const Shape &shape) {
  return shape == x.shape() ? x : call("expand", {x, shape});
}

Value slice(const Value &x, int64_t axis, Expr start, Expr end, Expr step) {
  return call("slice.Tensor", {x, x.wrap(axis), start, end, step});
}

Value narrow(const Value &x, int64_t axis, Expr start, Expr length) {
  if (start == 0 && length == x.size(axis))
    return x;
  if (x->elements &&
      provably(both(isAtMost(0, min(start, length)), isAtMost(start + length, x.size(axis)))))
    return slice(x, axis, start, start + length);
  return call("narrow", {x, x.wrap(axis), start, length});
}

Value pick(const Value &x, int64_t axis, Expr position) {
  return call("select.int", {x, x.wrap(axis), position});
}

Shape startsOfParts(Writer &writer, const Shape &sizes, const MaybeValue &list, Expr length) {
  // Each start would be a sum of all the unknown sizes before it, and each term costs a node.
  constexpr int64_t kMostTerms = 16;
  Shape starts = {0};
  if (list && std::ranges::count_if(sizes, [](Expr x) { return x->hasDataSymbol; }) > kMostTerms)
    starts = starts + readAll(call("cumsum", {reshape(*list, {-1}), 0}), std::ssize(sizes));
  else
    std::partial_sum(sizes.begin(), sizes.end(), std::back_inserter(starts));
  writer.guard(isEqual(starts.back(), length), "its parts must add up to the axis");
  starts.pop_back();
  return starts;
}

Value take(const Value &x, int64_t axis, const Value &positions) {
  expect(positions.dtype() == DType::I32 || positions.dtype() == DType::I64, "its indices are ",
         positions.dtype());
  Args indices(x.wrap(axis));
  indices.emplace_back(positions);
  return call("index.Tensor", {x, indices});
}

Value cat(const Values &parts, int64_t axis) {
  expect(!parts.empty(), "there is no tensor to join");
  return parts.size() == 1 ? parts[0] : call("cat", {parts, axis});
}

Value stack(const Values &parts, int64_t axis) {
  Values raised;
  for (const Value &part : parts)
    raised.push_back(unsqueeze(part, axis));
  return cat(raised, axis);
}

Value repeatEach(const Value &x, int64_t axis, Expr count) {
  return count == 1 ? x : call("repeat_interleave.self_int", {x, count, x.wrap(axis)});
}

Value pad(const Value &x, const Shape &before, const Shape &after, Expr fill,
          const std::string &mode) {
  Shape amounts;
  for (size_t axis = before.size(); axis-- > 0;)
    amounts = amounts + Shape{before[axis], after.at(axis)};
  while (!amounts.empty() && amounts.back() == 0 && amounts[amounts.size() - 2] == 0)
    amounts.resize(amounts.size() - 2);
  if (amounts.empty())
    return x;
  return mode == "constant" ? call("constant_pad_nd", {x, amounts, fill})
                            : call("pad", {x, amounts, mode});
}

Ints axesBetween(size_t first, size_t last) {
  Ints axes(std::max(first, last) - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape sizesBetween(const Shape &shape, size_t first, size_t last) {
  expect(first <= last && last <= shape.size(), "the shape ", shape, " has too few axes");
  return {shape.begin() + static_cast<ptrdiff_t>(first),
          shape.begin() + static_cast<ptrdiff_t>(last)};
}

} // namespace pumice::onnx
