// Rewrites that trade speed for fitting a target's limits. Each makes the value that met an
// obstacle smaller in some way, so repeating them comes to an end.
#include "Stages.h"

#include "pumice/IR/Builder.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <cmath>

namespace pumice::planning {
namespace {

/// Back to a product, a softmax and a product, each of which has fewer operands.
void expandAttention(Graph &graph, ValueId id) {
  Value attention = graph[id];
  size_t rank = attention.rank();
  Shape rows(attention.shape.begin(), attention.shape.end() - 1), scores = rows;
  scores.push_back(attention.inner()[0]);
  auto body = [&](size_t which, Index at, Expr key, Expr depth) {
    at.resize(rank);
    at.insert(at.end(), {key, depth});
    return substitute(attention.bodies()[which], std::move(at));
  };
  auto with = [&](Index at, Expr key) {
    at.resize(rank - 1);
    at.push_back(key);
    return at;
  };
  size_t firstNew = graph.values.size();
  Builder b(graph);
  auto factor = [&](size_t which) {
    return [&, which](const Index &at, const Index &depth) {
      return body(which, at, at.back(), depth[0]);
    };
  };
  Tensor dots = b.contract(scores, DType::F32, {attention.inner()[1]}, factor(0), factor(1));
  Tensor score = b.map(scores, DType::F32, [&](const Index &at) {
    return Rewriter([&](Scalar part) { return part.op() == ScalarOp::Partial ? dots(at) : part; })(
        body(3, at, at.back(), 0));
  });
  Tensor largest =
      b.reduce(Combine::Max, rows, DType::F32, {scores.back()},
               [&](const Index &at, const Index &key) { return score(with(at, key[0])); });
  Tensor total = b.reduce(Combine::Sum, rows, DType::F32, {scores.back()},
                          [&](const Index &at, const Index &key) {
                            return exp(score(with(at, key[0])) - largest(at));
                          });
  Tensor weights = b.map(scores, DType::F32, [&](const Index &at) {
    Index row(at.begin(), at.end() - 1);
    Scalar weight = exp(score(at) - largest(row)) / total(row);
    return attention.get<prim::Attention>().zeroMaskedRows
               ? select(isEqual(largest(row), -INFINITY), 0, weight)
               : weight;
  });
  b.contract(
      attention.shape, attention.dtype, {scores.back()},
      [&](const Index &at, const Index &key) { return weights(with(at, key[0])); },
      [&](const Index &at, const Index &key) { return body(2, at, key[0], 0); });
  for (Value &added : std::span(graph.values).subspan(firstNew)) {
    added.name = attention.name;
    added.sources = attention.sources;
    added.keepsPrecision = attention.keepsPrecision;
  }
  graph[id] = graph.values.back();
}

/// The bindings that computing `bodies` takes at worst.
size_t operandCount(std::span<const Scalar> bodies) {
  std::set<ValueId> tensors;
  bool checks = false;
  forEachPart(bodies, [&](Scalar part) {
    checks |= part.op() == ScalarOp::Check;
    if (part.op() == ScalarOp::Load)
      tensors.insert(part->tensor);
  });
  return tensors.size() + (checks ? 1 : 0);
}

void replacePart(Value &value, Scalar part, Scalar replacement) {
  Rewriter replace([&](Scalar other) { return other == part ? replacement : other; });
  rewriteBodies(value.primitive, std::ref(replace));
}

/// Stores the part of the bodies that leaves the fewest operands on either side.
bool storeOnePart(Graph &graph, ValueId id) {
  std::optional<Scalar> best;
  std::pair<size_t, size_t> fewest(operandCount(graph[id].bodies()), 0);
  forEachPart(graph[id].bodies(), [&](Scalar part) {
    Value rest = graph[id];
    replacePart(rest, part, Scalar::load(UINT32_MAX, part.type(), {}));
    size_t inside = operandCount(std::span(&part, 1)), outside = operandCount(rest.bodies());
    if (std::pair cost(std::max(inside, outside), inside + outside); cost < fewest) {
      best = part;
      fewest = cost;
    }
  });
  if (best) {
    Scalar load = materialize(graph, id, *best);
    replacePart(graph[id], *best, load);
  }
  return best.has_value();
}

/// Reduces the two halves of the loop that walks the outermost axis of a tensor separately.
bool halveReduction(Graph &graph, ValueId id, Expr position) {
  Value whole = graph[id];
  Index inner = whole.innerVariables();
  auto loop = std::ranges::find_if(inner, [&](Expr variable) {
    return variable.kind() == ExprKind::Variable && position.uses(variable->number);
  });
  if (loop == inner.end() || position->hasIndirect)
    return false;
  size_t axis = loop - inner.begin();
  int64_t bound = upperBound(whole.inner()[axis]).value_or(0);
  int64_t half = bound > 4 * kLanes ? (bound / 2 + kLanes - 1) / kLanes * kLanes : bound / 2;
  if (half == 0)
    return false;

  DType type = whole.bodies()[0].type();
  std::vector<Scalar> parts;
  for (bool second : {false, true}) {
    Value part = whole;
    part.dtype = type;
    part.keepsPrecision = true;
    (part.is<prim::Reduce>() ? part.get<prim::Reduce>().inner
                             : part.get<prim::Contraction>().inner)[axis] =
        second ? max(whole.inner()[axis] - half, 0) : min(whole.inner()[axis], half);
    Index values = variablesFor(part.extents());
    values[whole.rank() + axis] += second ? half : 0;
    rewriteBodies(part.primitive, Rewriter::substituting(values));
    if (whole.is<prim::Contraction>() && second)
      part.get<prim::Contraction>().addend = Scalar::integer(0, type);
    if (product(part.inner()) == 1) {
      Scalar term = whole.is<prim::Reduce>()
                        ? part.bodies()[0]
                        : part.bodies()[0] * part.bodies()[1] + part.bodies()[2];
      part = mapLike(part, type, part.shape, term);
    }
    parts.push_back(graph.load(graph.add(std::move(part)), whole.outerVariables()));
  }
  graph[id] = mapLike(
      whole, whole.dtype, whole.shape,
      cast(combined(whole.is<prim::Reduce>() ? whole.get<prim::Reduce>().combine : Combine::Sum,
                    parts[0], parts[1]),
           whole.dtype));
  return true;
}

/// Gathers from the two halves of what `load` can reach along `axis` in separate kernels.
bool halveGather(Graph &graph, ValueId id, Scalar load, unsigned axis) {
  Expr position = load->index[axis];
  int64_t lowest = std::max<int64_t>(position.range().lower, 0);
  int64_t highest =
      std::min(position.range().upper, graph[load->tensor].shape[axis].range().upper - 1);
  if (lowest >= highest)
    return false;
  int64_t middle = lowest + (highest - lowest) / 2;
  auto half = [&](Expr clamped) {
    Index at = load->index;
    at[axis] = clamped;
    return materialize(graph, id, Scalar::load(load->tensor, load->stored, at, load->zeroOutside));
  };
  Scalar low = half(min(position, middle)), high = half(max(position, middle + 1));
  replacePart(graph[id], load, select(holds(isAtMost(position, middle)), low, high));
  return true;
}

/// Copies out the slices that `id` reads from a wider tensor, such as the keys from a merged
/// projection, so that neighbouring positions lie close together.
bool compactSlices(Graph &graph, ValueId id, ValueId tensor) {
  Shape extents = graph[id].extents();
  bool compacted = false;
  for (Scalar load : loadsOf(graph[id].bodies())) {
    if (load->tensor != tensor)
      continue;
    Expr elements = 1;
    for (size_t variable = 0; variable < extents.size(); ++variable)
      if (load.uses(variable))
        elements = elements * extents[variable];
    if (elements.range().upper > product(graph[tensor].shape).range().upper / 2)
      continue;
    Scalar stored = materialize(graph, id, load);
    replacePart(graph[id], load, stored);
    compacted = true;
  }
  return compacted;
}

bool narrowReach(Planner &planner, ValueId id, ValueId tensor) {
  Graph &graph = planner.graph;
  std::vector<Scalar> loads = loadsOf(graph[id].bodies());
  std::erase_if(loads, [&](Scalar load) { return load->tensor != tensor; });
  if (loads.empty())
    return false;
  if (loads.size() > 1 && graph[id].is<prim::Map>()) {
    Scalar stored = materialize(graph, id, loads[0]);
    replacePart(graph[id], loads[0], stored);
    return true;
  }
  bool reduces = graph[id].is<prim::Reduce>() || graph[id].is<prim::Contraction>();
  for (unsigned axis : planner.fused.tensors.at(tensor).order) {
    for (Scalar load : loads) {
      Expr position = load->index[axis];
      if (reduces && halveReduction(graph, id, position))
        return true;
      // A plain loop is already cut as finely as can be by the windows.
      bool plain = position.kind() == ExprKind::Variable &&
                   axis != planner.fused.tensors.at(tensor).order.back();
      if (position->hasIndirect || (!plain && graph[id].is<prim::Map>() && !reduces))
        if (halveGather(graph, id, load, axis))
          return true;
    }
  }
  return false;
}

} // namespace

bool remedy(Planner &planner, const Obstacle &obstacle, std::set<ValueId> &unfused) {
  const PlacedKernel &placed = planner.fused.kernels[obstacle.kernel];
  const Kernel &kernel = placed.kernel;
  if (placed.fewRows) {
    unfused.insert(kernel.members[0]);
    return true;
  }
  if (kernel.members.size() > 1) {
    unfused.insert(kernel.members.back());
    return true;
  }
  if (!obstacle.whyHopeless.empty())
    return false;
  ValueId id = kernel.members[0];
  bool multiplies = kernel.kind == KernelKind::Attention || kernel.kind == KernelKind::Product;
  if (multiplies && obstacle.oversized && compactSlices(planner.graph, id, *obstacle.oversized))
    return true;
  if (kernel.kind == KernelKind::Attention) {
    expandAttention(planner.graph, id);
    return true;
  }
  return obstacle.oversized ? narrowReach(planner, id, *obstacle.oversized)
                            : storeOnePart(planner.graph, id);
}

} // namespace pumice::planning
