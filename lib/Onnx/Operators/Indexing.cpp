// Operators that read or write at positions which a tensor gives.
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

Value fromFront(const Value &positions, Expr size) {
  return where(less(positions, 0), positions + size, positions);
}

const Op kGather("Gather", [](Node &node) {
  int64_t axis = node.integer("axis", 0);
  if (node[1].rank() == 0 && node[1].only() && isInteger(node[1].dtype()))
    return pick(node[0], axis, *node[1].only());
  return take(node[0], axis, node[1]);
});

const Op kGatherElements("GatherElements", [](Node &node) {
  int64_t axis = node[0].wrap(node.integer("axis", 0));
  return call("gather", {node[0], axis, fromFront(node[1], node[0].size(axis))});
});

/// One tensor of positions for each coordinate along the last axis.
Values coordinatesIn(const Value &indices, size_t rank) {
  int64_t count = constantOf(indices.size(-1), "the last size of its indices");
  expect(count > 0 && std::cmp_less_equal(count, rank), "its indices have ", count, " coordinates");
  Values coordinates;
  for (int64_t axis = 0; axis < count; ++axis)
    coordinates.push_back(pick(indices, -1, axis));
  return coordinates;
}

const Op kGatherNd("GatherND", [](Node &node) {
  Values coordinates = coordinatesIn(node[1], node[0].rank());
  for (int64_t axis = node.integer("batch_dims", 0); axis-- > 0;)
    coordinates.insert(coordinates.begin(), positionsAlong(coordinates.back(), axis));
  return call("index.Tensor", {node[0], coordinates});
});

std::string atenReduction(const std::string &name) {
  static const std::map<std::string, std::string> kNames = {
      {"add", "sum"}, {"mul", "prod"}, {"max", "amax"}, {"min", "amin"}};
  expect(kNames.contains(name), "its reduction is '", name, "'");
  return kNames.at(name);
}

const Op kScatterElements("Scatter ScatterElements", [](Node &node) {
  int64_t axis = node[0].wrap(node.integer("axis", 0));
  Value positions = fromFront(node[1], node[0].size(axis));
  std::string reduction = node.text("reduction", "none");
  if (reduction == "none")
    return call("scatter.src", {node[0], axis, positions, node[2]});
  return call("scatter_reduce.two", {node[0], axis, positions, node[2], atenReduction(reduction)});
});

Value scatterSlices(Node &node) {
  Value x = node[0];
  Values coordinates = coordinatesIn(node[1], x.rank());
  std::string reduction = node.text("reduction", "none");
  if (reduction == "none" || reduction == "add")
    return call("index_put", {x, coordinates, node[2], reduction == "add"});
  Shape indexed = sizesBetween(x.shape(), 0, coordinates.size());
  Shape rest = sizesBetween(x.shape(), coordinates.size(), x.rank());
  // Indexing a table of row numbers checks each coordinate.
  Value rows = call("index.Tensor",
                    {reshape(arange(node.writer(), product(indexed)), indexed), coordinates});
  return reshape(call("index_reduce",
                      {reshape(x, Shape{product(indexed)} + rest), 0, reshape(rows, {rows.numel()}),
                       reshape(node[2], Shape{rows.numel()} + rest), atenReduction(reduction)}),
                 x.shape());
}
const Op kScatterNd("ScatterND", scatterSlices);

const Op kTensorScatter("TensorScatter", [](Node &node) {
  Value cache = node[0], update = node[1];
  int64_t axis = cache.wrap(node.integer("axis", -2));
  Value positions = positionsAlong(update, axis, DType::I64);
  if (MaybeValue starts = node.optional(2))
    positions = positions + alignedAt(*starts, 0, update.rank());
  if (node.text("mode", "linear") == "circular")
    positions = pointwise("remainder.Tensor", {positions, cache.size(axis)});
  return call("scatter.src", {cache, axis, expand(positions, update.shape()), update});
});

/// Exporters repeat it for each use of one mask. Once, it is one read and one size.
Value nonzeroRows(const Value &mask) {
  return mask.writer().remembered("nonzero", mask, [&] {
    return call("nonzero", {mask.rank() == 0 ? unsqueeze(mask, 0) : mask});
  });
}
const Op kNonZero("NonZero", [](Node &node) { return transpose(nonzeroRows(node[0]), 0, 1); });
const Op kCompress("Compress", [](Node &node) {
  Value x = node.has("axis") ? node[0] : reshape(node[0], {node[0].numel()});
  return take(x, node.integer("axis", 0), pick(nonzeroRows(node[1]), 1, 0));
});

const Op kOneHot("OneHot", [](Node &node) {
  Expr depth = node.writer().read(to(node[1], DType::I64));
  int64_t axis = node.integer("axis", -1);
  Value labels = unsqueeze(fromFront(to(node[0], DType::I64), depth), axis);
  Value classes =
      alignedAt(arange(node.writer(), depth, DType::I64), labels.wrap(axis), labels.rank());
  return where(equal(labels, classes), pick(node[2], 0, 1), pick(node[2], 0, 0));
});

const Op kReverseSequence("ReverseSequence", [](Node &node) {
  Value x = node[0];
  int64_t time = x.wrap(node.integer("time_axis", 0));
  Value lengths = alignedAt(node[1], x.wrap(node.integer("batch_axis", 1)), x.rank());
  Value steps = positionsAlong(x, time, DType::I64);
  Value sources = where(less(steps, lengths), lengths - 1 - steps, steps);
  return call("gather", {x, time, expand(sources, x.shape())});
});

} // namespace
} // namespace pumice::onnx
