#include "pumice/IR/Graph.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

namespace pumice {
namespace {

void addOnce(std::vector<ValueId> &ids, ValueId id) {
  if (std::ranges::find(ids, id) == ids.end())
    ids.push_back(id);
}

/// Searches the graph for the values that read symbols from data once, and only if one is asked
/// for.
class ReadFinder {
public:
  explicit ReadFinder(const Graph &graph) : graph_(graph) {}

  std::vector<ValueId> readsOf(Expr expr) {
    std::vector<ValueId> reads;
    if (!expr->hasDataSymbol)
      return reads;
    if (!std::exchange(hasSearched_, true))
      for (ValueId id = 0; id < graph_.values.size(); ++id)
        if (const auto *read = graph_[id].as<prim::Read>())
          bySymbol_[read->symbol].push_back(id);
    for (Expr symbol : symbolsOf(expr))
      std::ranges::copy(bySymbol_[symbol], std::back_inserter(reads));
    std::ranges::sort(reads);
    return reads;
  }

  std::vector<ValueId> operandsOf(const Value &value) {
    std::vector<ValueId> operands;
    if (const prim::ControlFlow *control = value.controlFlow())
      for (ValueId operand : control->operands)
        addOnce(operands, operand);
    if (const auto *result = value.as<prim::Result>())
      operands.push_back(result->control);
    for (Scalar load : loadsOf(value.bodies()))
      addOnce(operands, load->tensor);
    value.forEachExpr([&](Expr expr) {
      for (ValueId read : readsOf(expr))
        addOnce(operands, read);
    });
    return operands;
  }

private:
  const Graph &graph_;
  bool hasSearched_ = false;
  std::unordered_map<Expr, std::vector<ValueId>> bySymbol_;
};

} // namespace

std::string toString(Placement placement) {
  static constexpr std::array kNames = {"gpu", "cpu", "folded", "unsupported"};
  return kNames[static_cast<size_t>(placement)];
}

std::string toString(const Shape &shape) { return concat("[", join(shape), "]"); }

Index variablesFor(const Shape &extents, size_t firstId) {
  Index variables;
  for (Expr extent : extents)
    variables.push_back(Expr::variable(firstId + variables.size(), extent));
  return variables;
}

const prim::ControlFlow *Value::controlFlow() const {
  if (const auto *branch = as<prim::Branch>())
    return branch;
  return as<prim::Loop>();
}

prim::ControlFlow *Value::controlFlow() {
  return const_cast<prim::ControlFlow *>(std::as_const(*this).controlFlow());
}

const TensorData *Value::data() const {
  if (const auto *weight = as<prim::Weight>())
    return &weight->data;
  return is<prim::State>() ? &get<prim::State>().data : nullptr;
}

std::vector<FunctionId> Value::callees() const {
  if (const auto *branch = as<prim::Branch>())
    return {branch->ifTrue, branch->ifFalse};
  if (const auto *loop = as<prim::Loop>())
    return loop->test ? std::vector{*loop->test, loop->body} : std::vector{loop->body};
  return {};
}

Shape Value::inner() const {
  if (const auto *reduce = as<prim::Reduce>())
    return reduce->inner;
  if (const auto *product = as<prim::Contraction>())
    return product->inner;
  if (const auto *attention = as<prim::Attention>())
    return {attention->keys, attention->depth};
  if (const auto *scatter = as<prim::Scatter>())
    return scatter->inner;
  return is<prim::Recurrence>() ? Shape{get<prim::Recurrence>().features} : Shape{};
}

Shape Value::extents() const {
  Shape all = shape;
  if (const auto *sort = as<prim::Sort>(); sort && sort->axis < rank())
    all[sort->axis] = sort->length;
  if (const auto *fourier = as<prim::Fourier>(); fourier && fourier->axis < rank())
    all[fourier->axis] = fourier->length;
  std::ranges::copy(inner(), std::back_inserter(all));
  return all;
}

Index Value::outerVariables() const { return variablesFor(shape); }
Index Value::innerVariables() const { return variablesFor(inner(), rank()); }

void Value::forEachExpr(const std::function<void(Expr)> &visit) const {
  std::ranges::for_each(shape, visit);
  std::ranges::for_each(extents(), visit);
  forEachPart(bodies(), [&](Scalar part) { std::ranges::for_each(part->index, visit); });
  if (const prim::ControlFlow *control = controlFlow()) {
    visit(is<prim::Branch>() ? get<prim::Branch>().condition : get<prim::Loop>().count);
    std::ranges::for_each(control->awaited, visit);
  }
}

ValueId Graph::add(Value value) {
  values.push_back(std::move(value));
  return values.size() - 1;
}

Scalar Graph::load(ValueId id, Index index) const {
  return Scalar::load(id, values[id].dtype, std::move(index));
}

std::vector<ValueId> Graph::readsOf(Expr expr) const { return ReadFinder(*this).readsOf(expr); }

std::vector<ValueId> Graph::operandsOf(ValueId id) const {
  return ReadFinder(*this).operandsOf(values[id]);
}

std::vector<ValueId> Graph::liveValues() const {
  std::vector<ValueId> pending;
  ReadFinder finder(*this);
  auto needReads = [&](Expr expr) {
    std::ranges::copy(finder.readsOf(expr), std::back_inserter(pending));
  };
  for (const Port &output : outputs) {
    if (output.kind == PortKind::Tensor)
      pending.push_back(output.tensor);
    needReads(output.number);
  }
  for (const StateUpdate &update : updates)
    pending.insert(pending.end(), {update.state, update.value});
  for (const Guard &guard : guards)
    needReads(guard.condition);

  std::vector<bool> live(values.size());
  std::vector<std::vector<ValueId>> operands(values.size());
  while (!pending.empty()) {
    ValueId id = pending.back();
    pending.pop_back();
    if (live[id])
      continue;
    live[id] = true;
    operands[id] = finder.operandsOf(values[id]);
    std::ranges::sort(operands[id], std::greater());
    pending.insert(pending.end(), operands[id].begin(), operands[id].end());
  }

  // Depth first without recursion, since a chain may be as long as the model.
  std::vector<ValueId> order;
  for (ValueId root = 0; root < values.size(); ++root) {
    for (pending = {root}; !pending.empty();) {
      ValueId id = pending.back();
      if (live[id] && !operands[id].empty()) {
        pending.push_back(operands[id].back());
        operands[id].pop_back();
        continue;
      }
      if (live[id])
        order.push_back(id);
      live[id] = false;
      pending.pop_back();
    }
  }
  return order;
}

bool Graph::isFixed(ValueId id) const {
  const Value &value = values[id];
  bool fixed = !value.is<prim::Input, prim::State, prim::Recurrence>() && !value.isHostStep();
  value.forEachExpr([&](Expr expr) { fixed = fixed && symbolsOf(expr).empty(); });
  return fixed;
}

std::vector<bool> Graph::constantValues() const {
  std::vector<bool> constant(values.size());
  ReadFinder finder(*this);
  for (ValueId id : liveValues())
    constant[id] =
        std::ranges::all_of(finder.operandsOf(values[id]),
                            [&](ValueId operand) -> bool { return constant[operand]; }) &&
        isFixed(id);
  return constant;
}

std::vector<FunctionId> Module::liveFunctions() const {
  std::vector<FunctionId> live = {0};
  for (size_t next = 0; next < live.size() && functions.size() > 1; ++next) {
    const Graph &caller = functions[live[next]];
    for (ValueId id : caller.liveValues())
      std::ranges::copy(caller[id].callees(), std::back_inserter(live));
  }
  return live;
}

} // namespace pumice
