#include "pumice/IR/Graph.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace pumice {
namespace {

/// Calls `visit` on the extents of `value` and on each expression in its bodies.
void forEachExpr(const Value &value, const std::function<void(Expr)> &visit) {
  std::ranges::for_each(value.shape, visit);
  std::ranges::for_each(value.inner, visit);
  forEachPart(value.bodies, [&](Scalar part) { std::ranges::for_each(part->index, visit); });
}

void addOnce(std::vector<ValueId> &ids, ValueId id) {
  if (std::ranges::find(ids, id) == ids.end())
    ids.push_back(id);
}

} // namespace

std::string toString(Primitive primitive) {
  static constexpr std::array kNames = {"input",    "weight",    "state", "map",    "reduce",
                                        "contract", "attention", "scan",  "sort",   "scatter",
                                        "read",     "branch",    "while", "repeat", "result"};
  return kNames[static_cast<size_t>(primitive)];
}

std::string toString(Combine combine) {
  static constexpr std::array kNames = {"sum", "product", "max", "min", "replace"};
  return kNames[static_cast<size_t>(combine)];
}

std::string toString(Placement placement) {
  static constexpr std::array kNames = {"gpu", "cpu", "folded", "unsupported"};
  return kNames[static_cast<size_t>(placement)];
}

std::string toString(const Shape &shape) { return concat("[", join(shape), "]"); }

Scalar identityOf(Combine combine, DType dtype) {
  DType type = computeType(dtype);
  if (combine != Combine::Max && combine != Combine::Min)
    return Scalar::integer(combine == Combine::Product ? 1 : 0, type);
  bool lowest = combine == Combine::Max;
  if (isFloating(type))
    return Scalar::real(lowest ? -INFINITY : INFINITY, type);
  if (type == DType::Bool)
    return Scalar::boolean(!lowest);
  // Within the range of `dtype`, since a scatter stores it.
  if (dtype == DType::U8)
    return Scalar::integer(lowest ? 0 : UINT8_MAX, type);
  int64_t largest = INT64_MAX >> (64 - 8 * byteSize(dtype));
  return Scalar::integer(lowest ? -largest - 1 : largest, type);
}

Scalar combined(Combine combine, Scalar accumulated, Scalar term) {
  bool logical = term.type() == DType::Bool;
  switch (combine) {
  case Combine::Sum:
    return logical ? accumulated | term : accumulated + term;
  case Combine::Product:
    return logical ? accumulated & term : accumulated * term;
  case Combine::Max:
    return max(accumulated, term);
  case Combine::Min:
    return min(accumulated, term);
  case Combine::Replace:
    break;
  }
  return term;
}

Index variablesFor(const Shape &extents, size_t firstId) {
  Index variables;
  for (Expr extent : extents)
    variables.push_back(Expr::variable(firstId + variables.size(), extent));
  return variables;
}

Index Value::outerVariables() const { return variablesFor(shape); }
Index Value::innerVariables() const { return variablesFor(inner, rank()); }

bool Value::hasIntegerExtents() const {
  return isControlFlow(primitive) ||
         (std::ranges::none_of(shape, &Expr::isReal) && std::ranges::none_of(inner, &Expr::isReal));
}

static_assert(std::is_nothrow_move_constructible_v<Value>, "blocks must stay where they are");

ValueId Graph::add(Value value) {
  values.push_back(std::move(value));
  return values.size() - 1;
}

Scalar Graph::load(ValueId id, Index index) const {
  return Scalar::load(id, values[id].dtype, std::move(index));
}

std::vector<ValueId> Graph::readsOf(Expr expr) const {
  std::vector<ValueId> reads;
  if (!expr->hasDataSymbol)
    return reads;
  std::vector<Expr> symbols = symbolsOf(expr);
  for (ValueId id = 0; id < values.size(); ++id)
    if (values[id].primitive == Primitive::Read &&
        std::ranges::find(symbols, values[id].symbol) != symbols.end())
      reads.push_back(id);
  return reads;
}

std::vector<ValueId> Graph::operandsOf(ValueId id) const {
  std::vector<ValueId> operands;
  for (ValueId operand : values[id].operands)
    addOnce(operands, operand);
  for (Scalar load : loadsOf(values[id].bodies))
    addOnce(operands, load->tensor);
  forEachExpr(values[id], [&](Expr expr) {
    for (ValueId read : readsOf(expr))
      addOnce(operands, read);
  });
  return operands;
}

std::vector<ValueId> Graph::liveValues() const {
  std::vector<ValueId> pending;
  auto needReads = [&](Expr expr) {
    std::ranges::copy(readsOf(expr), std::back_inserter(pending));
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
    operands[id] = operandsOf(id);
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
  bool fixed = value.primitive != Primitive::Input && value.primitive != Primitive::State &&
               value.primitive < Primitive::Read;
  forEachExpr(value, [&](Expr expr) { fixed = fixed && symbolsOf(expr).empty(); });
  return fixed;
}

std::vector<bool> Graph::constantValues() const {
  std::vector<bool> constant(values.size());
  for (ValueId id : liveValues())
    constant[id] =
        std::ranges::all_of(operandsOf(id),
                            [&](ValueId operand) -> bool { return constant[operand]; }) &&
        isFixed(id);
  return constant;
}

void forEachBlock(Graph &graph, const std::function<void(Graph &)> &visit) {
  if (std::ranges::all_of(graph.values, [](const Value &value) { return value.blocks.empty(); }))
    return;
  for (ValueId id : graph.liveValues()) {
    for (Graph &block : graph[id].blocks) {
      NodeLoan loan(graph, block);
      visit(block);
    }
  }
}

} // namespace pumice
