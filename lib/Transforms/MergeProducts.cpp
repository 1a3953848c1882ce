#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Transforms/Passes.h"

#include <algorithm>

namespace pumice {
namespace {

/// Merging two would cost as many dispatches as it saves, since the results lose their epilogues.
constexpr size_t kFewestMerged = 3;
/// Keeps each part aligned for the widest vector load.
constexpr int64_t kColumnAlignment = 8;

/// The axis of `load` that the product's columns run along, if it is indexed by them alone.
std::optional<size_t> columnAxis(const Graph &graph, Scalar load, Expr column) {
  auto usesColumn = [&](Expr position) { return position.uses(column->number); };
  auto found = std::ranges::find(load->index, column);
  if (found == load->index.end() || std::ranges::count_if(load->index, usesColumn) != 1)
    return std::nullopt;
  size_t axis = found - load->index.begin();
  return graph[load->tensor].shape[axis] == column->operands[0] ? std::optional(axis)
                                                                : std::nullopt;
}

/// A product's weight and bias, split into the constants that have a slice for each column and the
/// formula that remains when Partials stand in for those.
struct Weights {
  ValueId product;
  std::vector<Scalar> formula;
  std::vector<Scalar> loads;
  std::vector<size_t> axes;
};

std::optional<Weights> describeWeights(const Graph &graph, ValueId id,
                                       const std::vector<bool> &constant) {
  const Value &value = graph[id];
  if (!value.is<prim::Contraction>() || constant[id] || value.rank() == 0 ||
      value.shape.back().constant().value_or(1) % kColumnAlignment != 0)
    return std::nullopt;
  Expr column = value.outerVariables().back();
  const auto &sum = value.get<prim::Contraction>();
  Weights weights{id};
  bool mergeable = !sum.lhs.uses(column->number);
  Rewriter abstract([&](Scalar part) {
    if (part.op() != ScalarOp::Load || !part.uses(column->number))
      return part;
    std::optional<size_t> axis = columnAxis(graph, part, column);
    mergeable = mergeable && axis && constant[part->tensor];
    weights.loads.push_back(part);
    weights.axes.push_back(axis.value_or(0));
    return Scalar::partial(weights.loads.size() - 1, part.type());
  });
  weights.formula = {abstract(sum.rhs), abstract(sum.addend)};
  if (!mergeable || weights.loads.empty() || weights.formula[0].uses(column->number) ||
      weights.formula[1].uses(column->number))
    return std::nullopt;
  return weights;
}

template <class T> std::vector<T> without(std::vector<T> items, size_t position) {
  items.erase(items.begin() + static_cast<std::ptrdiff_t>(position));
  return items;
}

bool canMerge(const Graph &graph, const Weights &a, const Weights &b) {
  const Value &left = graph[a.product], &right = graph[b.product];
  if (a.formula != b.formula || a.axes != b.axes || left.inner() != right.inner() ||
      left.dtype != right.dtype || left.onCpu != right.onCpu ||
      left.keepsPrecision != right.keepsPrecision ||
      without(left.shape, left.rank() - 1) != without(right.shape, right.rank() - 1))
    return false;
  for (size_t part = 0; part < a.loads.size(); ++part) {
    Scalar x = a.loads[part], y = b.loads[part];
    size_t axis = a.axes[part];
    if (x->stored != y->stored || x->zeroOutside != y->zeroOutside ||
        without(x->index, axis) != without(y->index, axis) ||
        without(graph[x->tensor].shape, axis) != without(graph[y->tensor].shape, axis))
      return false;
  }
  return true;
}

Scalar joinedLoad(Graph &graph, const std::vector<Weights> &group, size_t part, Expr column) {
  Scalar first = group[0].loads[part];
  size_t axis = group[0].axes[part];
  Shape shape = graph[first->tensor].shape;
  shape[axis] = column->operands[0];
  Index at = variablesFor(shape);
  Scalar element = graph.load(first->tensor, at);
  for (size_t member = 1; member < group.size(); ++member) {
    at[axis] = at[axis] - graph[group[member - 1].product].shape.back();
    element = select(holds(isLess(at[axis], 0)), element,
                     graph.load(group[member].loads[part]->tensor, at));
  }
  Index index = first->index;
  index[axis] = column;
  ValueId joined = graph.add(mapLike(graph[first->tensor], first->stored, shape, element));
  return Scalar::load(joined, first->stored, std::move(index), first->zeroOutside);
}

void merge(Graph &graph, const std::vector<Weights> &group) {
  Value merged = graph[group.back().product];
  merged.shape.back() = 0;
  for (const Weights &member : group) {
    merged.shape.back() += graph[member.product].shape.back();
    absorbSources(merged, graph[member.product]);
  }
  Rewriter fill([&](Scalar part) {
    if (part.op() != ScalarOp::Partial)
      return part;
    return joinedLoad(graph, group, part->bits, merged.outerVariables().back());
  });
  merged.get<prim::Contraction>().rhs = fill(group[0].formula[0]);
  merged.get<prim::Contraction>().addend = fill(group[0].formula[1]);
  ValueId id = graph.add(std::move(merged));
  Expr start = 0;
  for (const Weights &member : group) {
    Value &value = graph[member.product];
    Index at = value.outerVariables();
    at.back() += start;
    start += value.shape.back();
    value = mapLike(value, value.dtype, value.shape, graph.load(id, at));
  }
}

/// A key projection often has no bias where the query and value projections have one.
void addMissingBiases(Graph &graph) {
  std::vector<bool> constant = graph.constantValues();
  std::unordered_map<Scalar, std::vector<Scalar>> biases;
  std::vector<ValueId> unbiased;
  for (ValueId id : graph.liveValues()) {
    if (!describeWeights(graph, id, constant))
      continue;
    Scalar bias = graph[id].get<prim::Contraction>().addend;
    if (bias.constant() == 0)
      unbiased.push_back(id);
    else if (bias.op() == ScalarOp::Load && bias->index.size() == 1)
      biases[graph[id].get<prim::Contraction>().lhs].push_back(bias);
  }
  for (ValueId id : unbiased) {
    const std::vector<Scalar> &siblings = biases[graph[id].get<prim::Contraction>().lhs];
    if (siblings.size() + 1 < kFewestMerged)
      continue;
    Scalar like = siblings[0];
    ValueId zeros = graph.add(mapLike(graph[like->tensor], like->stored, {graph[id].shape.back()},
                                      graph[id].get<prim::Contraction>().addend));
    graph[id].get<prim::Contraction>().addend =
        graph.load(zeros, {graph[id].outerVariables().back()});
  }
}

} // namespace

void mergeProducts(Graph &graph) {
  addMissingBiases(graph);
  std::vector<bool> constant = graph.constantValues();
  std::vector<std::vector<Weights>> groups;
  std::unordered_map<Scalar, std::vector<size_t>> groupsByActivation;
  for (ValueId id : graph.liveValues()) {
    std::optional<Weights> weights = describeWeights(graph, id, constant);
    if (!weights)
      continue;
    std::vector<size_t> &candidates = groupsByActivation[graph[id].get<prim::Contraction>().lhs];
    auto found = std::ranges::find_if(
        candidates, [&](size_t group) { return canMerge(graph, groups[group][0], *weights); });
    if (found != candidates.end()) {
      groups[*found].push_back(*weights);
    } else {
      candidates.push_back(groups.size());
      groups.push_back({*weights});
    }
  }
  for (const std::vector<Weights> &group : groups)
    if (group.size() >= kFewestMerged)
      merge(graph, group);
}

} // namespace pumice
