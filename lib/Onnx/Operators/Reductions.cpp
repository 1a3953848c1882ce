// Reductions, scans and ordering.
#include "Reader/Node.h"

namespace pumice::onnx {
namespace {

Value extremeOver(const Value &x, const Ints &axes, bool keeps, bool isLargest) {
  Expr count = 1;
  for (int64_t axis : axes)
    count *= x.size(axis);
  // ATen refuses an empty set, whose extreme is the identity here.
  Value terms = x;
  if (isEqual(count, 0) != 0) {
    Shape added;
    for (int64_t axis : axesBetween(0, x.rank()))
      added.push_back(std::ranges::count(axes, axis) > 0 ? isEqual(x.size(axis), 0) : 0);
    terms =
        pad(x, Shape(x.rank(), 0), added, isLargest ? lowestOf(x.dtype()) : highestOf(x.dtype()));
  }
  return call(isLargest ? "amax" : "amin", {terms, axes, keeps});
}

Value reduceOver(std::string_view kind, const Value &x, const Ints &axes, bool keeps) {
  if (kind == "Max" || kind == "Min")
    return extremeOver(x, axes, keeps, kind == "Max");
  if (kind == "Sum" || kind == "L1")
    return sum(kind == "L1" ? call("abs", {x}) : x, axes, keeps);
  if (kind == "Prod") {
    Value total = x;
    for (size_t position = axes.size(); position-- > 0;)
      total = call("prod.dim_int", {total, axes[position], keeps, x.dtype()});
    return total;
  }
  if (kind == "Mean" && isFloating(x.dtype()))
    return call("mean.dim", {x, axes, keeps});
  if (kind == "Mean") {
    Expr count = 1;
    for (int64_t axis : axes)
      count *= x.size(axis);
    return quotient(sum(to(x, DType::I64), axes, keeps), count);
  }
  if (kind == "LogSumExp")
    return call("logsumexp", {x, axes, keeps});
  if (kind == "LogSum")
    return call("log", {sum(widened(x), axes, keeps)});
  Value squares = sum(widened(x) * widened(x), axes, keeps);
  return kind == "L2" ? call("sqrt", {squares}) : squares;
}

Value reduce(Node &node, const char *kind) {
  Value x = node[0];
  Ints axes = node.constants(1, "axes").value_or(Ints());
  // To reduce over no axis is to reduce over a new one.
  if (axes.empty() && (node.flag("noop_with_empty_axes") || x.rank() == 0))
    return to(reduceOver(kind, unsqueeze(x, 0), {0}, false), x.dtype());
  std::set<int64_t> distinct;
  for (int64_t axis : axes.empty() ? axesBetween(0, x.rank()) : axes)
    distinct.insert(x.wrap(axis));
  return to(reduceOver(kind, x, {distinct.begin(), distinct.end()}, node.flag("keepdims", true)),
            x.dtype());
}
const Op kReduce({{"ReduceL1", "L1"},
                  {"ReduceL2", "L2"},
                  {"ReduceLogSum", "LogSum"},
                  {"ReduceLogSumExp", "LogSumExp"},
                  {"ReduceMax", "Max"},
                  {"ReduceMean", "Mean"},
                  {"ReduceMin", "Min"},
                  {"ReduceProd", "Prod"},
                  {"ReduceSum", "Sum"},
                  {"ReduceSumSquare", "SumSquare"}},
                 reduce);

Value positionOfExtreme(Node &node, const char *op) {
  Value x = node[0];
  int64_t axis = x.wrap(node.integer("axis", 0));
  bool keeps = node.flag("keepdims", true);
  if (!node.flag("select_last_index"))
    return call(op, {x, axis, keeps});
  return (x.size(axis) - 1) - call(op, {flip(x, axis), axis, keeps});
}
const Op kArgExtreme({{"ArgMax", "argmax"}, {"ArgMin", "argmin"}}, positionOfExtreme);

/// An axis that the call gives chooses among the results along each.
Value accumulate(Node &node, const char *op) {
  Value x = node[0];
  auto along = [&](int64_t axis) {
    Value terms = node.flag("reverse") ? flip(x, axis) : x;
    if (node.flag("exclusive")) {
      Shape before(x.rank(), 0);
      before[x.wrap(axis)] = 1;
      terms = pad(terms, before, Shape(x.rank(), 0), node.op() == "CumSum" ? 0 : 1);
      terms = narrow(terms, axis, 0, x.size(axis));
    }
    Value totals = call(op, {terms, x.wrap(axis), x.dtype()});
    return node.flag("reverse") ? flip(totals, axis) : totals;
  };
  Expr axis = node.writer().read(node[1]);
  if (axis.constant())
    return along(*axis.constant());
  node.writer().guard(isWithin(axis + x.rank(), 2 * x.rank()), "its axis must be in range");
  Value result = along(0);
  for (int64_t other : axesBetween(1, x.rank()))
    result = where(node.writer().scalar(DType::Bool, isEqual(mod(axis, x.rank()), other)),
                   along(other), result);
  return result;
}
const Op kCumulative({{"CumSum", "cumsum"}, {"CumProd", "cumprod"}}, accumulate);

const Op kTopK("TopK", [](Node &node) {
  Expr count = node.numbers(1, "k").value_or(Shape()).at(0);
  Values found = node.writer().call(
      "topk", {node[0], count, node[0].wrap(node.integer("axis", -1)), node.flag("largest", true)},
      2);
  return Results{found[0], found[1]};
});

Value stableOrder(const Value &keys) {
  return keys.writer().call("sort.stable", {keys, true, 0}, 2)[1];
}

/// The permutation that undoes `order`.
Value inverseOrder(const Value &order) {
  return call("scatter.src", {order, 0, order, positionsAlong(order, 0, DType::I64)});
}

Results unique(Node &node) {
  constexpr int64_t kLongestRow = 64;
  Writer &writer = node.writer();
  Value x = node.has("axis") ? node[0] : reshape(node[0], {node[0].numel()});
  int64_t axis = x.wrap(node.integer("axis", 0));
  Expr count = x.size(axis);
  Value rows = moveAxis(x, axis, 0);
  int64_t width = constantOf(product(sizesBetween(rows.shape(), 1, x.rank())), "a slice's size");
  require(width <= kLongestRow, "it compares slices of ", width, " elements, and the limit is ",
          kLongestRow);
  rows = reshape(rows, {count, width});
  Value places = arange(writer, count, DType::I64), order = places;
  for (int64_t column = width; column-- > 0;)
    order = take(order, 0, stableOrder(take(pick(rows, 1, column), 0, order)));

  Value sorted = take(rows, 0, order);
  Value differs = ~equal(sorted, take(sorted, 0, maximum(places - 1, 0)));
  Value isFirst = equal(places, 0) | call("any.dim", {differs, 1});
  Value starts = pick(call("nonzero", {isFirst}), 1, 0);
  Value firsts = take(order, 0, starts);
  Value counts = narrow(pad(starts, {0}, {1}, count), 0, 1, starts.size(0)) - starts;
  Value groups = take(call("cumsum", {isFirst, 0}) - 1, 0, inverseOrder(order));
  if (!node.flag("sorted", true)) {
    Value byAppearance = stableOrder(firsts);
    firsts = take(firsts, 0, byAppearance);
    counts = take(counts, 0, byAppearance);
    groups = take(inverseOrder(byAppearance), 0, groups);
  }
  return {take(x, axis, firsts), firsts, groups, counts};
}
const Op kUnique("Unique", unique, "With `axis`, a slice has at most 64 elements");

const Op kLikelihoodLoss("NegativeLogLikelihoodLoss", [](Node &node) {
  std::string kind = node.text("reduction", "mean");
  int reduction = kind == "none" ? 0 : (kind == "mean" ? 1 : 2);
  return call("nll_loss_nd", {node[0], node[1], node.optional(2), reduction,
                              node.integer("ignore_index", INT32_MIN)});
});

} // namespace
} // namespace pumice::onnx
