#include "Layout.h"

#include "pumice/IR/Axes.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Ramps.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

/// A loop shorter than this does not repay vector loads that may be misaligned.
constexpr int64_t kShortLoop = 8;
/// A shader repeats a term for each lane of the loop, in each of four rows.
constexpr size_t kLargestVectorizedTerm = 160;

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
std::optional<Scalar> dominantLoad(const Context &context, const std::vector<Scalar> &loads) {
  std::optional<Scalar> dominant;
  int64_t largest = 1;
  for (Scalar load : loads) {
    int64_t size = typicalValue(product(context.graph[load->tensor].shape));
    if (context.orders.contains(load->tensor) && !context.orders.at(load->tensor).empty() &&
        size > largest) {
      dominant = load;
      largest = size;
    }
  }
  return dominant;
}

Expr packedIndex(const Context &context, Scalar load) {
  return load->index[context.orders.at(load->tensor).back()];
}

/// `variables` in the order in which `load` walks memory. One that it ignores keeps to the side of
/// its neighbour, so a broadcast leaves the order alone.
std::vector<Expr> inMemoryOrder(const Context &context, Scalar load, std::vector<Expr> variables) {
  const std::vector<unsigned> &order = context.orders.at(load->tensor);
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
std::optional<Expr> contiguousVariable(const Context &context, std::optional<Scalar> load,
                                       const std::vector<Expr> &candidates) {
  if (!load)
    return std::nullopt;
  Expr position = packedIndex(context, *load);
  for (Expr variable : candidates) {
    if (position == variable)
      return variable;
    Index at = {position};
    if (axisOfLanes(at, {kLanes}, variable))
      return variable;
  }
  return std::nullopt;
}

void arrangeMap(const Context &context, ValueId id, Kernel &kernel) {
  const Value &map = context.graph[id];
  Index variables = map.outerVariables();
  kernel.rows = {loopsOf(variables), true};
  if (context.exported[id] || context.aliases.contains(id))
    return;
  if (std::optional<std::vector<unsigned>> wanted = orderWantedOf(context, id)) {
    kernel.rows.variables.clear();
    for (unsigned axis : *wanted)
      kernel.rows.variables.push_back(variables[axis]);
  } else if (std::optional<Scalar> load = dominantLoad(context, loadsOf(map.bodies().front()))) {
    kernel.rows.variables = inMemoryOrder(context, *load, kernel.rows.variables);
  }
}

void arrangeReduction(const Context &context, const Value &value, Reduction reduction,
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
  if (std::optional<Scalar> load = dominantLoad(context, loads)) {
    kernel.rows.variables = inMemoryOrder(context, *load, kernel.rows.variables);
    kernel.inner.variables = inMemoryOrder(context, *load, kernel.inner.variables);
    Expr position = packedIndex(context, *load), last = kernel.inner.variables.back();
    kernel.inner.vectorized |= contiguousVariable(context, load, {last}) ||
                               (position.uses(last->number) && !position->hasIndirect &&
                                typicalValue(extentOf(last)) >= kShortLoop);
  } else if (!loads.empty() && !kernel.limit) {
    // Only weights vary along the sum, as rows of an embedding do, and they take any layout.
    kernel.inner.vectorized |= typicalValue(extentOf(kernel.inner.variables.back())) >= kShortLoop;
  }
  if (!kernel.rows.variables.empty() &&
      codeSize(std::span(&reduction.term, 1)) > kLargestVectorizedTerm)
    kernel.inner.vectorized = false;
  kernel.rows.vectorized = !kernel.inner.vectorized;
}

/// Returns false for a sum with no rows or columns to reuse an operand across, such as a depthwise
/// convolution.
bool arrangeProduct(const Context &context, const Value &value, Kernel &kernel) {
  const auto &sum = value.get<prim::Contraction>();
  Scalar lhs = sum.lhs, rhs = sum.rhs;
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
  std::optional<Scalar> left = dominantLoad(context, loadsOf(lhs));
  std::optional<Scalar> right = dominantLoad(context, loadsOf(rhs));
  if (std::optional<Expr> along = contiguousVariable(context, left, inner)) {
    moveLast(inner, *along);
  } else if (std::optional<Expr> across = contiguousVariable(context, left, rows)) {
    moveLast(rows, *across);
    kernel.rows.vectorized = true;
  }
  std::optional<Expr> across = contiguousVariable(context, right, columns);
  kernel.rhsAlongColumns = across.has_value();
  moveLast(columns, across.value_or(std::ranges::max(columns, {}, [](Expr variable) {
    return std::pair(typicalValue(extentOf(variable)), variable->number);
  })));

  kernel.kind = KernelKind::Product;
  kernel.anchor = prim::Contraction{sum.inner, lhs, rhs, Scalar::real(0, lhs.type())};
  kernel.batch = {batch};
  kernel.rows.variables = rows;
  kernel.columns = {columns, true};
  kernel.inner = {inner, true};
  return true;
}

bool mayRoundOperands(const Context &context, ValueId id, std::initializer_list<Scalar> operands) {
  return context.precisions.narrowsOperands.contains(id) ||
         std::ranges::all_of(operands,
                             [](Scalar operand) { return operand->stored == DType::F16; });
}

void arrangeRecurrence(const Graph &graph, ValueId id, Kernel &kernel) {
  const Value &value = graph[id];
  const auto &recurrence = value.get<prim::Recurrence>();
  Index at = variablesFor(value.extents());
  Expr step = at[0], batch = at[2], feature = at[3], summed = at[4];
  auto last = [&](size_t part, Expr position) {
    Scalar initial = substitute(recurrence.initial[part], {step, 0, batch, position, summed});
    Scalar stored = Scalar::load(id, value.dtype, {step - 1, part, batch, position}, true);
    return initial.constant() == 0 ? stored : select(holds(isEqual(step, 0)), initial, stored);
  };
  kernel.kind = KernelKind::Recurrence;
  kernel.batch = {loopsOf({step})};
  kernel.rows = {loopsOf({batch, feature}), true};
  kernel.inner = {loopsOf({summed}), true};
  for (Scalar weight : recurrence.weights)
    kernel.reductions.push_back({Combine::Sum, last(0, summed) * weight});
  Rewriter withLastState([&](Scalar part) {
    int64_t number = part->bits - std::ssize(recurrence.weights);
    return part.op() == ScalarOp::Partial && number >= 0 ? last(number, feature) : part;
  });
  for (size_t part = 0; part < recurrence.next.size(); ++part)
    kernel.stores.push_back({id,
                             {step, part, batch, feature},
                             cast(withLastState(recurrence.next[part]), value.dtype)});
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

std::optional<std::vector<unsigned>> orderWantedOf(const Context &context, ValueId id) {
  for (ValueId userId : context.users[id]) {
    const Value &user = context.graph[userId];
    if (!user.is<prim::Contraction>() || user.inner().empty())
      continue;
    for (Scalar load : loadsOf(user.get<prim::Contraction>().lhs)) {
      std::vector<Expr> loops = loopsOf(variablesFor(user.extents()));
      if (load->tensor != id || !load.uses(user.extents().size() - 1))
        continue;
      std::vector<unsigned> order = orderFollowing(load->index, context.graph[id].shape, loops);
      if (!order.empty() && !load->index[order.back()].isUniform() &&
          std::ranges::none_of(user.outerVariables(), [&](Expr outer) {
            return outer.kind() == ExprKind::Variable &&
                   load->index[order.back()].uses(outer->number) &&
                   !user.get<prim::Contraction>().rhs.uses(outer->number);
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

std::pair<Kernel, Store> anchorKernel(const Context &context, ValueId id) {
  const Value &value = context.graph[id];
  Kernel kernel{.members = {id}, .extents = value.extents()};
  Index outer = value.outerVariables();
  auto partial = [](Scalar like) { return Scalar::partial(0, like.type()); };
  Store store{id, outer, Scalar::integer(0, value.dtype)};
  if (const auto *reduce = value.as<prim::Reduce>()) {
    kernel.limit = reduce->limit;
    arrangeReduction(context, value, {reduce->combine, reduce->term}, kernel);
    store.value = partial(reduce->term);
  } else if (const auto *sum = value.as<prim::Contraction>()) {
    if (arrangeProduct(context, value, kernel))
      kernel.halfOperands = mayRoundOperands(context, id, {sum->lhs, sum->rhs});
    else
      arrangeReduction(context, value, {Combine::Sum, sum->lhs * sum->rhs}, kernel);
    store.value = sum->addend.constant() == 0 ? partial(sum->lhs) : partial(sum->lhs) + sum->addend;
  } else if (const auto *attention = value.as<prim::Attention>()) {
    kernel.kind = KernelKind::Attention;
    kernel.anchor = *attention;
    kernel.batch = {loopsOf({outer.begin(), outer.end() - 2})};
    kernel.rows = {loopsOf({outer[outer.size() - 2]})};
    kernel.columns = {{outer.back()}, true};
    kernel.inner = {value.innerVariables(), true};
    kernel.halfOperands =
        mayRoundOperands(context, id, {attention->query, attention->key, attention->value});
    store.value = partial(attention->value);
  } else if (const auto *scan = value.as<prim::Scan>()) {
    kernel.kind = KernelKind::Scan;
    kernel.anchor = *scan;
    kernel.inner = {{outer[scan->axis]}, true};
    kernel.rows = {loopsOf(replaced(outer, scan->axis, 0))};
    store = {id, outer, partial(scan->term), true};
  } else if (const auto *sort = value.as<prim::Sort>()) {
    kernel.kind = KernelKind::Sort;
    kernel.anchor = *sort;
    kernel.inner = {{Expr::variable(sort->axis, sort->length)}};
    kernel.rows = {loopsOf(replaced(outer, sort->axis, 0))};
    kernel.extents.push_back(value.shape[sort->axis]);
    kernel.columns = {{Expr::variable(value.rank(), kernel.extents.back())}, true};
    store = {id, replaced(outer, sort->axis, kernel.columns.variables[0]),
             Scalar::partial(0, DType::I32)};
  } else if (value.is<prim::Recurrence>()) {
    arrangeRecurrence(context.graph, id, kernel);
  } else {
    arrangeMap(context, id, kernel);
    store.value = value.is<prim::Scatter>() ? value.get<prim::Scatter>().initial : elementOf(value);
  }
  store.value = cast(store.value, value.dtype);
  return {std::move(kernel), std::move(store)};
}

Kernel scatterKernel(const Graph &graph, ValueId id) {
  const Value &value = graph[id];
  prim::Scatter scatter = value.get<prim::Scatter>();
  scatter.initial = Scalar::integer(0, value.dtype);
  Kernel kernel{
      .kind = KernelKind::Scatter, .members = {id}, .extents = value.extents(), .anchor = scatter};
  for (Expr variable : loopsOf(value.innerVariables()))
    (separatesUpdates(graph, scatter, variable) ? kernel.rows : kernel.inner)
        .variables.push_back(variable);
  return kernel;
}

std::optional<std::vector<unsigned>> orderIn(const Context &context, const Kernel &kernel,
                                             const Store &store) {
  const Shape &shape = context.graph[store.tensor].shape;
  std::vector<unsigned> order = hostOrder(shape);
  if (order.empty() || product(shape) == 0 || kernel.kind == KernelKind::Recurrence)
    return order;
  const LoopGroup &lanes = !kernel.columns.variables.empty()             ? kernel.columns
                           : store.perElement && kernel.inner.vectorized ? kernel.inner
                                                                         : kernel.rows;
  std::optional<unsigned> packed =
      lanes.variables.empty() ? std::nullopt : axisOfLanes(store.at, shape, lanes.variables.back());
  if (!packed)
    return std::nullopt;
  if (context.exported[store.tensor] || context.aliases.contains(store.tensor))
    return order.back() == *packed ? std::optional(order) : std::nullopt;
  // Heads stored side by side make the next projection a plain matrix product.
  if (kernel.kind == KernelKind::Attention)
    if (auto wanted = orderWantedOf(context, store.tensor); wanted && wanted->back() == *packed)
      return wanted;
  order = orderFollowing(store.at, shape, loopOrder(kernel));
  std::erase(order, *packed);
  order.push_back(*packed);
  return order;
}

} // namespace pumice::fusion
