// Operators that rearrange, cut, join or pad.
#include "Reader/Node.h"
#include "pumice/Symbolic/Analysis.h"

namespace pumice::onnx {
namespace {

Shape requiredNumbers(Node &node, size_t position, std::string_view name) {
  std::optional<Shape> numbers = node.numbers(position, name);
  expect(numbers.has_value(), "it has no ", name);
  return *numbers;
}

/// Whether copying a size for a 0 at `axis` could only give a shape that `x` does not fit, or 0.
bool copyCannotFit(const Value &x, const Shape &sizes, size_t axis) {
  for (size_t other = 0; other < sizes.size(); ++other)
    if (other != axis && !provably(isLess(0, sizes[other])))
      return false;
  return !sizes[axis].constant() && divideExactly(x.numel(), sizes[axis]);
}

/// A size that the call gives may turn out to be 0, which copies a size, or -1.
Value reshapeToSizes(Node &node) {
  Value x = node[0];
  Shape sizes = requiredNumbers(node, 1, "shape");
  for (size_t axis = 0; axis < std::min(sizes.size(), x.rank()) && !node.flag("allowzero"); ++axis)
    if (!copyCannotFit(x, sizes, axis))
      sizes[axis] = select(isEqual(sizes[axis], 0), x.shape()[axis], sizes[axis]);
  if (std::ranges::count(sizes, Expr(-1)) > 0)
    return reshape(x, sizes);
  Expr known = 1;
  for (Expr size : sizes)
    known *= select(isEqual(size, -1), 1, size);
  for (Expr &size : sizes)
    size = select(isEqual(size, -1), floorDiv(x.numel(), max(known, 1)), size);
  return reshape(x, sizes);
}
const Op kReshape("Reshape", reshapeToSizes);

const Op kFlatten("Flatten", [](Node &node) {
  Value x = node[0];
  int64_t axis = node.integer("axis", 1);
  size_t cut = axis < 0 ? x.wrap(axis) : axis;
  return reshape(x, {product(sizesBetween(x.shape(), 0, cut)),
                     product(sizesBetween(x.shape(), cut, x.rank()))});
});

/// Without axes, the rank of the result would depend on any size that may be 1.
Value squeeze(Node &node) {
  Value x = node[0];
  std::set<int64_t> named;
  for (int64_t axis : node.constants(1, "axes").value_or(Ints()))
    named.insert(x.wrap(axis));
  Shape kept;
  for (int64_t axis : axesBetween(0, x.rank())) {
    Expr isOne = isEqual(x.size(axis), 1);
    if (named.empty() ? isOne == 1 : named.contains(axis)) {
      node.writer().guard(isOne, concat("the size ", x.size(axis), " must be 1"));
      continue;
    }
    if (named.empty())
      node.writer().guard(negation(isOne), concat("the size ", x.size(axis),
                                                  " must not be 1, "
                                                  "since squeezing it would change the rank"));
    kept.push_back(x.size(axis));
  }
  return reshape(x, kept);
}
const Op kSqueeze("Squeeze", squeeze, "`axes` is a constant");

Value insertAxes(Node &node) {
  Ints axes = node.constants(1, "axes").value_or(Ints());
  for (int64_t &axis : axes)
    axis += axis < 0 ? static_cast<int64_t>(node[0].rank() + axes.size()) : 0;
  std::ranges::sort(axes);
  Shape shape = node[0].shape();
  for (int64_t axis : axes) {
    expect(axis >= 0 && std::cmp_less_equal(axis, shape.size()), "an axis is out of range");
    shape.insert(shape.begin() + axis, 1);
  }
  return reshape(node[0], shape);
}
const Op kUnsqueeze("Unsqueeze", insertAxes, "`axes` is a constant");

const Op kTranspose("Transpose", [](Node &node) {
  Ints reversed = axesBetween(0, node[0].rank());
  std::ranges::reverse(reversed);
  return permute(node[0], node.integers("perm", reversed));
});

/// It broadcasts both ways.
Value expandToSizes(Node &node) {
  Shape shape = requiredNumbers(node, 1, "shape");
  Value x = withSizesOf(node[0], shape);
  shape = Shape(std::max(x.rank(), shape.size()) - shape.size(), 1) + shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    Expr own = x.shape()[axis], &size = shape[shape.size() - x.rank() + axis];
    if (isEqual(own, 1) == 0)
      node.writer().guard(either(isEqual(size, 1), isEqual(size, own)),
                          concat("the size ", size, " must be 1 or ", own));
    if (own != 1 && own != size)
      size = isEqual(own, 1) == 0 ? own : select(isEqual(size, 1), own, size);
  }
  return expand(x, shape);
}
const Op kExpand("Expand", expandToSizes);

const Op kTile(
    "Tile",
    [](Node &node) {
      require(node.opset() >= 6, "before opset 6 it has another meaning");
      return call("repeat", {node[0], requiredNumbers(node, 1, "repeats")});
    },
    "From opset 6");

const Op kConcat("Concat",
                 [](Node &node) { return cat(node.inputsFrom(0), node.integer("axis", 1)); });

Results split(Node &node) {
  Value x = node[0];
  int64_t axis = node.integer("axis", 0);
  Shape sizes =
      node.numbers(1, "split", static_cast<int64_t>(node.outputCount())).value_or(Shape());
  MaybeValue list = sizes.empty() ? std::nullopt : node.optional(1);
  if (sizes.empty())
    for (size_t part = 0; part < node.outputCount(); ++part) {
      Expr most = ceilDiv(x.size(axis), node.outputCount());
      sizes.push_back(min(most, max(x.size(axis) - most * part, 0)));
    }
  expect(sizes.size() == node.outputCount(), "it has ", sizes.size(), " sizes for ",
         node.outputCount(), " outputs");
  Shape starts = startsOfParts(node.writer(), sizes, list, x.size(axis));
  Results parts;
  for (size_t part = 0; part < sizes.size(); ++part)
    parts.emplace_back(narrow(x, axis, starts[part], sizes[part]));
  return parts;
}
const Op kSplit("Split", split);

/// Going backward is going forward along the reversed axis.
Value sliceBackward(const Value &x, int64_t axis, Expr start, Expr end, int64_t step) {
  Expr size = x.size(axis);
  auto reversed = [&](Expr bound, int64_t lowest) {
    constexpr int64_t kBeyondAnySize = int64_t{1} << 62;
    if (bound.constant() && !Interval{-kBeyondAnySize, kBeyondAnySize}.contains(*bound.constant()))
      return *bound.constant() < 0 ? max(size - 1 - lowest, 0) : 0;
    return size - 1 - min(select(isLess(bound, 0), max(bound + size, lowest), bound), size - 1);
  };
  // ONNX Runtime takes the largest integer for an open end in either direction.
  Expr last =
      select(either(isEqual(end, INT64_MAX), isEqual(end, INT32_MAX)), size, reversed(end, -1));
  return slice(flip(x, axis), axis, reversed(start, 0), last, -std::max<int64_t>(step, INT32_MIN));
}

Value sliceAxes(Node &node) {
  Shape starts = requiredNumbers(node, 1, "starts"), ends = requiredNumbers(node, 2, "ends");
  Ints axes = node.constants(3, "axes").value_or(axesBetween(0, starts.size()));
  Ints steps = node.constants(4, "steps").value_or(Ints(starts.size(), 1));
  Value x = node[0];
  for (size_t entry = 0; entry < starts.size(); ++entry)
    x = steps.at(entry) < 0
            ? sliceBackward(x, axes.at(entry), starts[entry], ends.at(entry), steps[entry])
            : slice(x, axes.at(entry), starts[entry], ends.at(entry),
                    std::min<int64_t>(steps[entry], INT32_MAX));
  return x;
}
const Op kSlice("Slice", sliceAxes, "`axes` and `steps` are constants");

Value padAxes(Node &node) {
  Value x = node[0];
  Shape amounts = requiredNumbers(node, 1, node.opset() < 2 ? "paddings" : "pads");
  Ints axes = node.constants(3, "axes").value_or(axesBetween(0, x.rank()));
  expect(amounts.size() == 2 * axes.size(), "it has ", amounts.size(), " pads for ", axes.size(),
         " axes");
  Shape before(x.rank(), 0), after(x.rank(), 0);
  for (size_t entry = 0; entry < axes.size(); ++entry) {
    before[x.wrap(axes[entry])] = amounts[entry];
    after[x.wrap(axes[entry])] = amounts[entry + axes.size()];
  }
  std::string mode = node.text("mode", "constant");
  if (mode != "constant") {
    // What is cropped is not reflected.
    Shape cutBefore, cutAfter;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      cutBefore.push_back(min(std::exchange(before[axis], max(before[axis], 0)), 0));
      cutAfter.push_back(min(std::exchange(after[axis], max(after[axis], 0)), 0));
    }
    return pad(pad(x, cutBefore, cutAfter), before, after, 0,
               mode == "edge" ? "replicate" : (mode == "wrap" ? "circular" : mode));
  }
  MaybeValue fill = node.optional(2);
  if (!fill || fill->numel() == 0)
    return pad(x, before, after, node.has("value") ? Expr::real(node.real("value")) : 0);
  if (fill->only())
    return pad(x, before, after, *fill->only());
  Value isInside = pad(full(node.writer(), x.shape(), DType::Bool, 1), before, after);
  return where(isInside, pad(x, before, after), reshape(*fill, {}));
}
const Op kPad("Pad", padAxes, "`axes` is a constant");

Value depthToSpace(Node &node) {
  Value x = node[0];
  int64_t side = node.integer("blocksize");
  expect(side > 0 && side <= INT16_MAX, "its blocksize is ", side);
  if (node.text("mode", "DCR") == "CRD")
    return call("pixel_shuffle", {x, side});
  return call("pixel_shuffle", {call("channel_shuffle", {x, side * side}), side});
}
const Op kDepthToSpace("DepthToSpace", depthToSpace);
const Op kSpaceToDepth("SpaceToDepth", [](Node &node) {
  Value blocks = call("pixel_unshuffle", {node[0], node.integer("blocksize")});
  return call("channel_shuffle", {blocks, node[0].size(1)});
});

const Op kTrilu("Trilu", [](Node &node) {
  Expr diagonal = node.optional(1) ? node.writer().read(node[1]) : 0;
  return call(node.flag("upper", true) ? "triu" : "tril", {node[0], diagonal});
});

} // namespace
} // namespace pumice::onnx
