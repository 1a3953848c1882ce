// Rewrites that trade speed for fitting a target's limits. Each makes a value smaller in some way,
// so repeating them comes to an end.
#include "Fit.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

/// Trying a part takes a walk over the bodies, so of many only some are tried.
constexpr size_t kMostTriedParts = 96;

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

size_t operationCount(std::span<const Scalar> bodies) {
  size_t count = 0;
  forEachPart(bodies, [&](Scalar part) { count += part.op() == ScalarOp::Constant ? 0 : 1; });
  return count;
}

void replacePart(Value &value, Scalar part, Scalar replacement) {
  Rewriter replace([&](Scalar other) { return other == part ? replacement : other; });
  rewriteBodies(value.primitive, std::ref(replace));
}

/// Stores the part of the bodies that leaves the least of `measure` on either side, if that is at
/// most `allowed`.
bool storeOnePart(Graph &graph, ValueId id, size_t (*measure)(std::span<const Scalar>),
                  size_t allowed) {
  std::vector<Scalar> parts;
  forEachPart(graph[id].bodies(), [&](Scalar part) {
    if (part.op() != ScalarOp::Constant && !contains(part, ScalarOp::Partial))
      parts.push_back(part);
  });
  // Leaves would otherwise be all that is tried of a long chain, in which they alternate.
  if (parts.size() > kMostTriedParts)
    std::erase_if(parts, [](Scalar part) {
      return part.op() == ScalarOp::Load && partCount(std::span(&part, 1)) == 1;
    });
  std::optional<Scalar> best;
  std::pair<size_t, size_t> least(allowed + 1, 0);
  for (size_t position = 0; position < parts.size();
       position += parts.size() / kMostTriedParts + 1) {
    Scalar part = parts[position];
    Value rest = graph[id];
    replacePart(rest, part, Scalar::load(UINT32_MAX, part.type(), {}));
    size_t inside = measure(std::span(&part, 1)), outside = measure(rest.bodies());
    if (std::pair cost(std::max(inside, outside), inside + outside); cost < least) {
      best = part;
      least = cost;
    }
  }
  if (best) {
    Scalar load = materialize(graph, id, *best);
    replacePart(graph[id], *best, load);
  }
  return best.has_value();
}

/// The scalars that give indirect indices, but for those that use such an index themselves.
std::vector<Scalar> innermostIndices(std::span<const Scalar> bodies) {
  std::vector<Scalar> sources;
  auto isIndirect = [](Scalar load) {
    return std::ranges::any_of(load->index, [](Expr position) { return position->hasIndirect; });
  };
  forEachPart(bodies, [&](Scalar part) {
    for (Expr position : part->index)
      forEachPart(position, [&](Expr piece) {
        if (piece.kind() == ExprKind::Indirect &&
            std::ranges::count(sources, indirectSource(piece)) == 0 &&
            std::ranges::none_of(loadsOf(indirectSource(piece)), isIndirect))
          sources.push_back(indirectSource(piece));
      });
  });
  return sources;
}

/// Stores a gather's or a scatter's indices as the rows of one tensor, which takes their checks
/// too.
bool storeIndicesTogether(Graph &graph, ValueId id) {
  Value whole = graph[id];
  std::vector<Scalar> sources = innermostIndices(whole.bodies());
  if (operandCount(sources) < 2)
    return false;
  Shape extents = whole.extents(), shape = {sources.size()};
  Index variables = variablesFor(extents), renamed(extents.size()), at = {0};
  for (unsigned number = 0; number < extents.size(); ++number) {
    if (std::ranges::none_of(sources, [&](Scalar source) { return source.uses(number); }))
      continue;
    renamed[number] = Expr::variable(shape.size(), extents[number]);
    shape.push_back(extents[number]);
    at.push_back(variables[number]);
  }
  Scalar element = Scalar::integer(0, DType::I32);
  for (size_t row = 0; row < sources.size(); ++row) {
    Scalar position = min(max(cast(substitute(sources[row], renamed), DType::I64), 0), INT32_MAX);
    element =
        select(holds(isEqual(variablesFor(shape)[0], row)), cast(position, DType::I32), element);
  }
  ValueId stored = graph.add(mapLike(whole, DType::I32, shape, element));
  Rewriter fromStored([](Scalar part) { return part; },
                      [&](Expr piece) -> std::optional<Expr> {
                        auto source = piece.kind() == ExprKind::Indirect
                                          ? std::ranges::find(sources, indirectSource(piece))
                                          : sources.end();
                        if (source == sources.end())
                          return std::nullopt;
                        at[0] = source - sources.begin();
                        return indirectIndex(graph.load(stored, at), piece->operands[0]);
                      });
  rewriteBodies(whole.primitive, std::ref(fromStored));
  if (operandCount(whole.bodies()) >= operandCount(graph[id].bodies())) {
    graph.values.pop_back();
    return false;
  }
  graph[id] = std::move(whole);
  return true;
}

/// Reduces the two halves of the loop that walks the outermost axis of a tensor separately.
bool halveReduction(Context &context, ValueId id, Expr position) {
  Graph &graph = context.graph;
  Value whole = graph[id];
  Index inner = whole.innerVariables();
  auto loop = std::ranges::find_if(inner, [&](Expr variable) {
    return variable.kind() == ExprKind::Variable && position.uses(variable->number);
  });
  if (loop == inner.end() || position->hasIndirect)
    return false;
  size_t axis = loop - inner.begin();
  Expr extent = whole.inner()[axis];
  int64_t bound = upperBound(extent).value_or(0);
  int64_t half = bound > 4 * kLanes ? (bound / 2 + kLanes - 1) / kLanes * kLanes : bound / 2;
  if (half == 0)
    return false;

  const auto *reduce = whole.as<prim::Reduce>();
  DType type = whole.bodies().front().type();
  std::vector<Scalar> parts;
  for (bool second : {false, true}) {
    Value part = whole;
    part.dtype = type;
    auto *sum = part.as<prim::Contraction>();
    (sum ? sum->inner : part.get<prim::Reduce>().inner)[axis] =
        second ? max(extent - half, 0) : min(extent, half);
    Index values = variablesFor(part.extents());
    values[whole.rank() + axis] += second ? half : 0;
    rewriteBodies(part.primitive, Rewriter::substituting(values));
    if (sum && second)
      sum->addend = Scalar::integer(0, type);
    if (product(part.inner()) == 1)
      part.primitive =
          prim::Map{sum ? sum->lhs * sum->rhs + sum->addend : part.get<prim::Reduce>().term};
    ValueId added = graph.add(std::move(part));
    if (context.precisions.narrowsOperands.contains(id))
      context.precisions.narrowsOperands.insert(added);
    parts.push_back(graph.load(added, whole.outerVariables()));
  }
  graph[id].primitive = prim::Map{
      cast(combined(reduce ? reduce->combine : Combine::Sum, parts[0], parts[1]), whole.dtype)};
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

bool narrowReach(Context &context, ValueId id, ValueId tensor) {
  Graph &graph = context.graph;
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
  for (unsigned axis : context.orders.at(tensor)) {
    for (Scalar load : loads) {
      Expr position = load->index[axis];
      if (reduces && halveReduction(context, id, position))
        return true;
      // A plain loop is already cut as finely as can be by the windows.
      bool plain =
          position.kind() == ExprKind::Variable && axis != context.orders.at(tensor).back();
      if (position->hasIndirect || (!plain && graph[id].is<prim::Map>() && !reduces))
        if (halveGather(graph, id, load, axis))
          return true;
    }
  }
  return false;
}

} // namespace

bool splitToFit(Context &context, ValueId id, const Misfit &misfit) {
  Graph &graph = context.graph;
  std::vector<Scalar> bodies = graph[id].bodies();
  // A loop with a limit is far shorter than its extent, and a stored part of it would not be.
  const auto *reduce = graph[id].as<prim::Reduce>();
  if (misfit.kind == Misfit::Kind::Hopeless || (reduce && reduce->limit))
    return false;
  if (misfit.kind == Misfit::Kind::Code)
    return storeOnePart(graph, id, codeSize, codeSize(bodies) * 3 / 4);
  bool reaches = misfit.kind == Misfit::Kind::Reach;
  if (reaches && graph[id].is<prim::Attention, prim::Contraction>() &&
      compactSlices(graph, id, misfit.tensor))
    return true;
  if (graph[id].is<prim::Attention>()) {
    expandToPlain(graph, id);
    return true;
  }
  if (reaches)
    return narrowReach(context, id, misfit.tensor);
  // Where each tensor is read in several places, no one part takes a tensor with it. Smaller pieces
  // then do in the end.
  return storeOnePart(graph, id, operandCount, operandCount(bodies) - 1) ||
         storeIndicesTogether(graph, id) ||
         storeOnePart(graph, id, operationCount, operationCount(bodies) - 1);
}

} // namespace pumice::fusion
