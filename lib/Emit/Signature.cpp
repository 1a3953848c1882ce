// A program's inputs, outputs and guards.
#include "pumice/Emit/ProgramBuilder.h"

#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {
namespace {

bool isDynamicNumber(const Port &port) {
  return port.kind != PortKind::Tensor && !symbolsOf(port.number).empty();
}

/// As the caller sees it, without the axis of a complex number's parts.
Shape shapeOfPort(const Graph &graph, const Port &port) {
  Shape shape = graph[port.tensor].shape;
  if (port.encoding == Encoding::Complex)
    shape.pop_back();
  return shape;
}

fb::PortDType dtypeOfPort(const Graph &graph, const Port &port) {
  if (port.encoding == Encoding::Plain)
    return fb::PortDType::OfTensor;
  return static_cast<fb::PortDType>(publicDType(graph[port.tensor].dtype, port.encoding));
}

/// The sizes that a caller gives with an input.
Shape dimensionsOf(const Graph &graph, const Port &port) {
  if (port.kind == PortKind::Tensor)
    return shapeOfPort(graph, port);
  if (!isDynamicNumber(port))
    return {};
  if (port.number.isReal())
    fail(ErrorKind::Unsupported, "input '", port.name,
         "' is a dynamic float. Pass it as a tensor with no dimensions.");
  return {port.number};
}

/// The value of `symbol` at which `size` equals `given`, if `size` is linear in it.
std::optional<Expr> solveFor(Expr symbol, Expr size, Expr given) {
  auto at = [&](Expr value) {
    return rewrite(size,
                   [&](Expr part) { return part == symbol ? std::optional(value) : std::nullopt; });
  };
  Expr offset = at(0);
  Expr slope = at(1) - offset;
  if (slope == 0 || size != slope * symbol + offset)
    return std::nullopt;
  return floorDiv(given - offset, slope);
}

} // namespace

void ProgramBuilder::addInputs() {
  std::vector<std::pair<Expr, Expr>> sizesAndSlots;
  std::vector<std::vector<Expr>> slots;
  for (const Port &port : graph_.inputs) {
    slots.emplace_back();
    for (Expr size : dimensionsOf(graph_, port))
      sizesAndSlots.emplace_back(size, slots.back().emplace_back(expressions_.addSlot()));
  }
  solveInputSymbols(sizesAndSlots);
  for (size_t i = 0; i < graph_.inputs.size(); ++i)
    inputs_.push_back(encodeInput(graph_.inputs[i], slots[i]));
}

void ProgramBuilder::solveInputSymbols(std::span<const std::pair<Expr, Expr>> sizesAndSlots) {
  // A symbol comes from a dimension of its own where it can, so that a mismatch blames the other.
  for (auto [size, slot] : sizesAndSlots)
    if (size.kind() == ExprKind::Symbol && !expressions_.isDefined(size))
      expressions_.define(size, slot);

  for (bool solvedOne = true; std::exchange(solvedOne, false);) {
    for (auto [size, slot] : sizesAndSlots) {
      std::vector<Expr> unknown = symbolsOf(size);
      std::erase_if(unknown, [&](Expr symbol) { return expressions_.isDefined(symbol); });
      std::optional<Expr> solution =
          unknown.size() == 1 ? solveFor(unknown[0], size, slot) : std::nullopt;
      if (!solution)
        continue;
      expressions_.define(unknown[0], *solution);
      solvedOne = true;
      // The range of a dimension with several symbols does not imply the range of each.
      Interval range = unknown[0].range();
      if (symbolsOf(size).size() > 1)
        pendingGuards_.emplace(
            pendingGuards_.begin(),
            Guard{both(isAtMost(range.lower, *solution), isAtMost(*solution, range.upper)),
                  concat("the size ", unknown[0], " in ", size, " is outside its exported range")});
    }
  }
}

flatbuffers::Offset<fb::Input> ProgramBuilder::encodeInput(const Port &port,
                                                           std::span<const Expr> slots) {
  bool isTensor = port.kind == PortKind::Tensor;
  Shape sizes = dimensionsOf(graph_, port);
  Offsets<fb::Dimension> dimensions;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Interval range = sizes[axis].range();
    dimensions.push_back(fb::CreateDimensionDirect(
        flat_, expressions_.slotOf(slots[axis]),
        isTensor ? std::max<int64_t>(range.lower, 0) : range.lower, range.upper,
        expression(sizes[axis]), toString(sizes[axis]).c_str()));
  }
  RequiredLayout layout = port.layout.value_or(RequiredLayout());
  std::vector<uint8_t> order(layout.order.begin(), layout.order.end());
  return fb::CreateInputDirect(
      flat_, port.name.c_str(), static_cast<fb::ValueKind>(port.kind),
      isTensor ? hostTensor(port.tensor) : 0, &dimensions, !isTensor && !isDynamicNumber(port),
      port.number.constant().value_or(0), port.number.realConstant().value_or(0), port.text.c_str(),
      dtypeOfPort(graph_, port), order.empty() ? nullptr : &order, layout.offset.value_or(-1));
}

flatbuffers::Offset<fb::Output> ProgramBuilder::encodeOutput(const Port &port) {
  std::vector<int64_t> maxShape;
  if (port.kind == PortKind::Tensor)
    for (Expr size : shapeOfPort(graph_, port))
      maxShape.push_back(size.range().upper);
  return fb::CreateOutputDirect(flat_, port.name.c_str(), port.key ? port.key->c_str() : nullptr,
                                static_cast<fb::ValueKind>(port.kind), port.text.c_str(), &maxShape,
                                port.mutatedInput ? static_cast<int>(*port.mutatedInput) : -1,
                                dtypeOfPort(graph_, port));
}

uint32_t ProgramBuilder::resultOf(const Port &port) {
  if (port.kind == PortKind::Tensor)
    return lastingHostTensor(port.tensor);
  return expression(port.kind == PortKind::Real ? toReal(port.number) : port.number);
}

ProgramBuilder::PendingGuard::PendingGuard(Guard guard)
    : Guard(std::move(guard)), symbols(symbolsOf(condition)) {}

Offsets<fb::Guard> ProgramBuilder::takeCheckableGuards() {
  auto isKnown = [&](Expr symbol) {
    return symbol->origin != SymbolOrigin::Data || shared_->readSymbols.contains(symbol);
  };
  Offsets<fb::Guard> guards;
  for (PendingGuard &guard : std::exchange(pendingGuards_, {})) {
    // The last symbol tends to be read last.
    if (!std::all_of(guard.symbols.rbegin(), guard.symbols.rend(), isKnown)) {
      pendingGuards_.push_back(std::move(guard));
      continue;
    }
    Offsets<fb::NamedValue> values;
    for (Expr symbol : guard.symbols)
      if (!symbol.isReal() &&
          (symbol->origin != SymbolOrigin::Input || expressions_.isDefined(symbol)))
        values.push_back(
            fb::CreateNamedValueDirect(flat_, symbol->name.c_str(), expression(symbol)));
    guards.push_back(
        fb::CreateGuardDirect(flat_, expression(guard.condition), guard.message.c_str(), &values));
  }
  return guards;
}

} // namespace pumice
