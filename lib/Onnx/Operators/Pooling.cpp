#include "Operators/Windows.h"

namespace pumice::onnx {
namespace {

/// From positions in each padded plane to positions in the whole of `x`.
Value positionsInWhole(const Value &x, Value inPlane, const Shape &plane, const Shape &before,
                       bool isColumnMajor) {
  Shape sizes = sizesBetween(x.shape(), 2, x.rank());
  Value planes = arange(x.writer(), x.size(0) * x.size(1), DType::I64) * product(sizes);
  Value total = alignedAt(reshape(planes, {x.size(0), x.size(1)}), 0, x.rank());
  if (plane == sizes && !isColumnMajor)
    return total + inPlane;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    Value coordinate = pointwise("remainder.Tensor", {inPlane, plane[axis]}) - before[axis];
    Shape faster =
        isColumnMajor ? sizesBetween(sizes, 0, axis) : sizesBetween(sizes, axis + 1, sizes.size());
    total = total + clamped(coordinate, 0, sizes[axis] - 1) * product(faster);
    inPlane = quotient(inPlane, plane[axis]);
  }
  return total;
}

Results maxPool(Node &node) {
  Value x = node[0], padded = x;
  Windows windows = Windows::ofPooling(node, x);
  require(windows.count() <= 3, "it pools over ", windows.count(), " axes");
  Shape even = windows.before, added(windows.count(), 0);
  bool isEven = windows.before == windows.after;
  if (!isEven) {
    padded = pad(x, windows.before, windows.paddingUsedAfter(x), lowestOf(x.dtype()));
    std::swap(even, added);
  }
  Values pooled = node.writer().call(
      concat("max_pool", windows.count(), node.wants(1) ? "d_with_indices" : "d"),
      {padded, windows.kernel, windows.strides, even, windows.dilations,
       isEven && windows.roundsUp},
      node.wants(1) ? 2 : 1);
  if (!node.wants(1))
    return {pooled[0]};
  return {pooled[0], positionsInWhole(x, pooled[1], sizesBetween(padded.shape(), 2, x.rank()),
                                      added, node.flag("storage_order"))};
}
const Op kMaxPool("MaxPool", maxPool, "1 to 3 spatial axes");

Value averagePool(Node &node) {
  Value x = node[0];
  Windows windows = Windows::ofPooling(node, x);
  bool countsPadding = node.flag("count_include_pad");
  if (windows.count() <= 3 && windows.before == windows.after &&
      windows.dilations == Shape(windows.count(), 1))
    return call(
        concat("avg_pool", windows.count(), "d"),
        {x, windows.kernel, windows.strides, windows.before, windows.roundsUp, countsPadding});
  Value sums = sumWindows(widened(x), windows);
  Value counted = full(node.writer(), sizesBetween(x.shape(), 2, x.rank()), sums.dtype(), 1);
  if (countsPadding) {
    Shape used = windows.paddingUsedAfter(x);
    counted = pad(counted, windows.before, windows.after, 1);
    for (size_t axis = 0; axis < windows.count(); ++axis)
      windows.after[axis] = used[axis] - windows.after[axis];
    windows.before.assign(windows.count(), 0);
    windows.roundsUp = false;
  }
  return to(sums / sumWindows(counted, windows), x.dtype());
}
const Op kAveragePool("AveragePool", averagePool);

Value normOf(Node &node, const std::function<Value(const Value &)> &total) {
  double order = node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
  Value powers = pointwise("pow.Tensor_Tensor", {call("abs", {widened(node[0])}), order});
  return to(pointwise("pow.Tensor_Tensor", {total(powers), 1 / order}), node[0].dtype());
}
const Op kLpPool("LpPool", [](Node &node) {
  return normOf(node, [&](const Value &x) { return sumWindows(x, Windows::ofPooling(node, x)); });
});

Ints spatialAxes(const Value &x) {
  expect(x.rank() > 2, "its input has rank ", x.rank());
  return axesBetween(2, x.rank());
}
const Op kGlobalPool({{"GlobalAveragePool", "mean.dim"}, {"GlobalMaxPool", "amax"}},
                     [](Node &node, const char *op) {
                       return call(op, {node[0], spatialAxes(node[0]), true});
                     });
const Op kGlobalLpPool("GlobalLpPool", [](Node &node) {
  return normOf(node, [](const Value &x) { return sum(x, spatialAxes(x), true); });
});

Value maxUnpool(Node &node) {
  Value x = node[0];
  Windows windows = Windows::ofPooling(node, x);
  Shape shape = {x.size(0), x.size(1)};
  for (size_t axis = 0; axis < windows.count(); ++axis)
    shape.push_back((x.size(windows.axisOf(axis)) - 1) * windows.strides[axis] +
                    windows.kernel[axis] - windows.before[axis] - windows.after[axis]);
  if (MaybeValue given = node.optional(2))
    require((*given)->elements == shape, "its output_shape may differ from ", shape,
            ", where ONNX Runtime and the standard read the indices differently");
  Value zeros = full(node.writer(), {product(shape)}, x.dtype(), 0);
  return reshape(call("index_put", {zeros, Values{node[1]}, x}), shape);
}
const Op kMaxUnpool("MaxUnpool", maxUnpool, "`output_shape` is the one that it would infer");

/// Each element of a column is added at its place in the padded image.
Value columnsToImage(Node &node) {
  Value columns = node[0];
  Shape sizes = readAll(node[1]), padded, cutBefore, cutAfter;
  Windows windows(node, readAll(node[2]));
  for (size_t axis = 0; axis < windows.count(); ++axis) {
    padded.push_back(sizes.at(axis) + windows.before[axis] + windows.after[axis]);
    cutBefore.push_back(-windows.before[axis]);
    cutAfter.push_back(-windows.after[axis]);
  }
  Value places = reshape(arange(node.writer(), product(padded)), padded);
  for (size_t axis = 0; axis < windows.count(); ++axis) {
    Expr reach = windows.reach(axis);
    places = slice(call("unfold", {places, axis, reach, windows.strides[axis]}), -1, 0, reach,
                   windows.dilations[axis]);
  }
  Expr taps = product(windows.kernel),
       count = product(sizesBetween(places.shape(), 0, padded.size()));
  places = reshape(transpose(reshape(places, {count, taps}), 0, 1), {taps * count});
  Shape planes = {columns.size(0), floorDiv(columns.size(1), max(taps, 1))};
  Value zeros = full(node.writer(), planes + Shape{product(padded)}, columns.dtype(), 0);
  Value image =
      call("index_add", {zeros, 2, places, reshape(columns, planes + Shape{taps * count})});
  return pad(reshape(image, planes + padded), cutBefore, cutAfter);
}
const Op kCol2Im("Col2Im", columnsToImage);

} // namespace
} // namespace pumice::onnx
