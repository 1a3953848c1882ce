#include "Layout.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Ramps.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::planning {
namespace {

/// A loop shorter than this does not repay vector loads that may be misaligned.
constexpr int64_t kShortLoop = 8;

Expr extentOf(Expr variable) { return variable->operands[0]; }

std::vector<Expr> loopsOf(Index variables) {
  std::erase_if(variables, [](Expr variable) { return variable.kind() != ExprKind::Variable; });
  return variables;
}

void moveLast(std::vector<Expr> &variables, Expr variable) {
  std::erase(variables, variable);
  variables.push_back(variable);
}

/// The load of the largest tensor whose layout is already fixed.
std::optional<Scalar> dominantLoad(const Planner &planner, const std::vector<Scalar> &loads) {
  std::optional<Scalar> dominant;
  int64_t largest = 1;
  for (Scalar load : loads) {
    int64_t size = typicalValue(product(planner.graph[load->tensor].shape));
    if (planner.orders.contains(load->tensor) && !planner.orders.at(load->tensor).empty() &&
        size > largest) {
      dominant = load;
      largest = size;
    }
  }
  return dominant;
}

Expr packedIndex(const Planner &planner, Scalar load) {
  return load->index[planner.orders.at(load->tensor).back()];
}

/// `variables` in the order in which `load` walks memory. One that it ignores keeps to the side of
/// its neighbour, so a broadcast leaves the order alone.
std::vector<Expr> inMemoryOrder(const Planner &planner, Scalar load, std::vector<Expr> variables) {
  const std::vector<unsigned> &order = planner.orders.at(load->tensor);
  std::map<int64_t, size_t> depth;
  size_t previous = 0;
  for (Expr variable : variables) {
    for (size_t position = 0; position < order.size(); ++position)
      if (load->index[order[position]].uses(variable->number))
        previous = position;
    depth[variable->number] = previous;
  }
  std::ranges::stable_sort(variables, {}, [&](Expr variable) { return depth[variable->number]; });
  return variables;
}

/// The one of `candidates` whose vectors are whole, aligned vectors of what `load` reads.
std::optional<Expr> contiguousVariable(const Planner &planner, std::optional<Scalar> load,
                                       const std::vector<Expr> &candidates) {
  if (!load)
    return std::nullopt;
  Expr position = packedIndex(planner, *load);
  for (Expr variable : candidates) {
    if (position == variable)
      return variable;
    Index at = {position};
    if (axisOfLanes(at, {kLanes}, variable))
      return variable;
  }
  return std::nullopt;
}

void arrangeMap(const Planner &planner, ValueId id, Kernel &kernel) {
  const Value &map = planner.graph[id];
  Index variables = map.outerVariables();
  kernel.rows = {loopsOf(variables), true};
  if (planner.exported[id] || planner.aliases.contains(id))
    return;
  if (std::optional<std::vector<unsigned>> wanted = orderWantedOf(planner, id)) {
    kernel.rows.variables.clear();
    for (unsigned axis : *wanted)
      kernel.rows.variables.push_back(variables[axis]);
  } else if (std::optional<Scalar> load = dominantLoad(planner, loadsOf(map.bodies()[0]))) {
    kernel.rows.variables = inMemoryOrder(planner, *load, kernel.rows.variables);
  }
}

void arrangeReduction(const Planner &planner, const Value &value, Reduction reduction,
                      Kernel &kernel) {
  kernel.reductions = {reduction};
  kernel.rows.variables = loopsOf(value.outerVariables());
  kernel.inner.variables = loopsOf(value.innerVariables());
  kernel.inner.vectorized = kernel.rows.variables.empty();
  std::vector<Scalar> loads = loadsOf(reduction.term);
  std::erase_if(loads, [&](Scalar load) {
    return std::ranges::none_of(kernel.inner.variables,
                                [&](Expr variable) { return load.uses(variable->number); });
  });
  if (std::optional<Scalar> load = dominantLoad(planner, loads)) {
    kernel.rows.variables = inMemoryOrder(planner, *load, kernel.rows.variables);
    kernel.inner.variables = inMemoryOrder(planner, *load, kernel.inner.variables);
    Expr position = packedIndex(planner, *load), last = kernel.inner.variables.back();
    kernel.inner.vectorized |= position == last || (position.uses(last->number) &&
                                                    typicalValue(extentOf(last)) >= kShortLoop);
  } else if (!loads.empty()) {
    // Only weights vary along the sum, as rows of an embedding do, and they take any layout.
    kernel.inner.vectorized |= typicalValue(extentOf(kernel.inner.variables.back())) >= kShortLoop;
  }
  kernel.rows.vectorized = !kernel.inner.vectorized;
}

/// Returns false for a sum with no rows or columns to reuse an operand across, such as a depthwise
/// convolution.
bool arrangeProduct(const Planner &planner, const Value &value, Kernel &kernel) {
  Scalar lhs = value.bodies()[0], rhs = value.bodies()[1];
  std::vector<Expr> batch, rows, columns;
  for (Expr variable : loopsOf(value.outerVariables())) {
    bool left = lhs.uses(variable->number), right = rhs.uses(variable->number);
    (!right ? rows : left ? batch : columns).push_back(variable);
  }
  if (columns.empty() && batch.empty()) {
    std::swap(lhs, rhs);
    std::swap(rows, columns);
  }
  if (columns.empty() || (!batch.empty() && typicalValue(LoopGroup{columns}.count()) < kLanes))
    return false;

  std::vector<Expr> inner = loopsOf(value.innerVariables());
  std::optional<Scalar> left = dominantLoad(planner, loadsOf(lhs));
  std::optional<Scalar> right = dominantLoad(planner, loadsOf(rhs));
  if (std::optional<Expr> along = contiguousVariable(planner, left, inner)) {
    moveLast(inner, *along);
  } else if (std::optional<Expr> across = contiguousVariable(planner, left, rows)) {
    moveLast(rows, *across);
    kernel.rows.vectorized = true;
  }
  std::optional<Expr> across = contiguousVariable(planner, right, columns);
  kernel.rhsAlongColumns = across.has_value();
  moveLast(columns, across.value_or(std::ranges::max(columns, {}, [](Expr variable) {
    return std::pair(typicalValue(extentOf(variable)), variable->number);
  })));

  kernel.kind = KernelKind::Product;
  kernel.bodies = {lhs, rhs};
  kernel.batch = {batch};
  kernel.rows.variables = rows;
  kernel.columns = {columns, true};
  kernel.inner = {inner, true};
  return true;
}

bool mayRoundOperands(const Planner &planner, const Value &value,
                      std::span<const Scalar> operands) {
  if (std::ranges::all_of(operands, [](Scalar operand) { return operand->stored == DType::F16; }))
    return true;
  return planner.options.halves && !value.keepsPrecision && value.dtype != DType::BF16 &&
         std::ranges::none_of(loadsOf(operands),
                              [&](Scalar load) { return planner.huge[load->tensor]; });
}

} // namespace

std::vector<unsigned> hostOrder(const Shape &shape) {
  std::vector<unsigned> order;
  for (unsigned axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1)
      order.push_back(axis);
  return order;
}

std::vector<unsigned> orderFollowing(const Index &at, const Shape &shape,
                                     const std::vector<Expr> &variables) {
  std::vector<unsigned> order = hostOrder(shape);
  std::ranges::stable_sort(order, {}, [&](unsigned axis) {
    size_t depth = 0;
    for (size_t loop = 0; loop < variables.size() && !at[axis]->hasIndirect; ++loop)
      if (at[axis].uses(variables[loop]->number))
        depth = loop + 1;
    return depth;
  });
  return order;
}

std::optional<std::vector<unsigned>> orderWantedOf(const Planner &planner, ValueId id) {
  for (ValueId userId : planner.users[id]) {
    const Value &user = planner.graph[userId];
    if (!user.is<prim::Contraction>() || user.inner().empty())
      continue;
    for (Scalar load : loadsOf(user.bodies()[0])) {
      std::vector<Expr> loops = loopsOf(variablesFor(user.extents()));
      if (load->tensor != id || !load.uses(user.extents().size() - 1))
        continue;
      std::vector<unsigned> order = orderFollowing(load->index, planner.graph[id].shape, loops);
      if (!order.empty() && !load->index[order.back()].isUniform() &&
          std::ranges::none_of(user.outerVariables(), [&](Expr outer) {
            return outer.kind() == ExprKind::Variable &&
                   load->index[order.back()].uses(outer->number) &&
                   !user.bodies()[1].uses(outer->number);
          }))
        return order;
    }
  }
  return std::nullopt;
}

std::optional<unsigned> axisOfLanes(const Index &at, const Shape &shape, Expr variable) {
  Expr vector = Expr::variable(variable->number, ceilDiv(extentOf(variable), kLanes));
  auto atLane = [&](Expr position, int64_t lane) {
    return rewrite(position, [&](Expr part) {
      return part == variable ? std::optional(vector * kLanes + lane) : std::nullopt;
    });
  };
  std::optional<unsigned> found;
  for (unsigned axis = 0; axis < at.size(); ++axis) {
    if (!at[axis].uses(variable->number))
      continue;
    Expr first = atLane(at[axis], 0), step = atLane(at[axis], kLanes - 1) - first;
    if (step == 0 && !at[axis]->hasIndirect)
      continue;
    bool whole = (at[axis] == variable && shape[axis] == extentOf(variable)) ||
                 (provablyDivisible(extentOf(variable), kLanes) &&
                  provablyDivisible(shape[axis], kLanes) && provablyDivisible(first, kLanes));
    if (found || !whole || step != kLanes - 1 || atLane(at[axis], 1) != first + 1 ||
        atLane(at[axis], 2) != first + 2)
      return std::nullopt;
    found = axis;
  }
  return found;
}

std::vector<Expr> loopOrder(const Kernel &kernel) {
  std::vector<Expr> loops;
  auto append = [&](const LoopGroup &group) {
    loops.insert(loops.end(), group.variables.begin(), group.variables.end());
  };
  append(kernel.batch);
  if (!kernel.inner.vectorized)
    append(kernel.inner);
  append(kernel.rows);
  append(kernel.columns);
  if (kernel.inner.vectorized)
    append(kernel.inner);
  return loops;
}

Kernel anchorKernel(Planner &planner, ValueId id) {
  const Value &value = planner.graph[id];
  Kernel kernel{.members = {id}, .extents = value.extents()};
  Index outer = value.outerVariables();
  if (const auto *reduce = value.as<prim::Reduce>()) {
    arrangeReduction(planner, value, {reduce->combine, reduce->term}, kernel);
  } else if (const auto *sum = value.as<prim::Contraction>()) {
    if (arrangeProduct(planner, value, kernel))
      kernel.halfOperands = mayRoundOperands(planner, value, kernel.bodies);
    else
      arrangeReduction(planner, value, {Combine::Sum, sum->lhs * sum->rhs}, kernel);
  } else if (value.is<prim::Attention>()) {
    kernel.kind = KernelKind::Attention;
    kernel.bodies = value.bodies();
    kernel.batch = {loopsOf({outer.begin(), outer.end() - 2})};
    kernel.rows = {loopsOf({outer[outer.size() - 2]})};
    kernel.columns = {{outer.back()}, true};
    kernel.inner = {value.innerVariables(), true};
    kernel.halfOperands = mayRoundOperands(planner, value, std::span(kernel.bodies).first(3));
  } else if (value.is<prim::Scan, prim::Sort>()) {
    unsigned axis =
        value.is<prim::Scan>() ? value.get<prim::Scan>().axis : value.get<prim::Sort>().axis;
    kernel.kind = value.is<prim::Scan>() ? KernelKind::Scan : KernelKind::Sort;
    kernel.bodies = value.bodies();
    kernel.inner = {{outer[axis]}, true};
    outer[axis] = 0;
    kernel.rows = {loopsOf(outer)};
  } else {
    arrangeMap(planner, id, kernel);
  }
  return kernel;
}

Kernel scatterKernel(const Graph &graph, ValueId id) {
  const Value &value = graph[id];
  std::vector<Scalar> all = value.bodies();
  Kernel kernel{.kind = KernelKind::Scatter,
                .members = {id},
                .extents = value.extents(),
                .bodies = {all.begin() + 1, all.end()}};
  // Updates that differ in a variable which alone makes up a destination's axis cannot collide.
  for (Expr variable : loopsOf(value.innerVariables())) {
    bool separates =
        std::ranges::any_of(value.get<prim::Scatter>().destination, [&](Scalar position) {
          return position.op() == ScalarOp::Symbolic &&
                 isDistinctAlong(graph, position->index[0], variable);
        });
    (separates ? kernel.rows : kernel.inner).variables.push_back(variable);
  }
  return kernel;
}

} // namespace pumice::planning
