#include "pumice/Report/SizeSpace.h"

#include "pumice/Support/Text.h"

#include <algorithm>

namespace pumice {
namespace {

std::vector<std::pair<std::string, Expr>> dimensionsOf(const Graph &graph) {
  std::vector<std::pair<std::string, Expr>> dimensions;
  for (const Port &port : graph.inputs) {
    if (port.kind != PortKind::Tensor) {
      dimensions.emplace_back(port.name, port.number);
      continue;
    }
    const Shape &shape = graph[port.tensor].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      dimensions.emplace_back(concat(port.name, ":", axis), shape[axis]);
  }
  return dimensions;
}

} // namespace

std::vector<Expr> inputSymbolsOf(const Graph &graph) {
  std::vector<Expr> symbols;
  for (const auto &[name, size] : dimensionsOf(graph))
    for (Expr symbol : symbolsOf(size))
      if (std::ranges::count(symbols, symbol) == 0)
        symbols.push_back(symbol);
  return symbols;
}

std::string toString(const NamedSize &size) { return concat(size.name, " = ", size.value); }

SizeSpace::SizeSpace(const Graph &graph)
    : symbols_(inputSymbolsOf(graph)), dimensions_(dimensionsOf(graph)) {
  for (const Guard &guard : graph.guards) {
    std::vector<size_t> positions;
    for (Expr symbol : symbolsOf(guard.condition))
      positions.push_back(std::ranges::find(symbols_, symbol) - symbols_.begin());
    if (std::ranges::count(positions, symbols_.size()) == 0)
      conditions_.push_back({guard, Formula(guard.condition, symbols_), positions});
  }
}

Interval SizeSpace::searchRange(size_t symbol, int64_t horizon) const {
  Interval range = symbols_[symbol].range();
  if (range.lower == Interval::kNoLower)
    range.lower = std::min<int64_t>(range.upper, 0) - horizon;
  if (!range.hasUpper())
    range.upper = range.lower < horizon ? horizon : range.lower + horizon;
  return range;
}

SizeChoice SizeSpace::allNear(int64_t wish) const {
  SizeChoice sizes;
  for (size_t symbol = 0; symbol < symbols_.size(); ++symbol)
    sizes.push_back(std::clamp(wish, searchRange(symbol).lower, searchRange(symbol).upper));
  return sizes;
}

std::optional<SizeChoice> SizeSpace::admittedNear(const SizeChoice &wish) const {
  std::vector<Interval> ranges;
  for (Expr symbol : symbols_)
    ranges.push_back(symbol.range());
  return pumice::admittedNear(ranges, wish, [&](const SizeChoice &sizes) -> size_t {
    return std::ranges::count_if(conditions_, [&](const auto &one) { return !one.holds(sizes); });
  });
}

std::optional<int64_t> SizeSpace::evaluate(Expr expr, const SizeChoice &sizes) const {
  return expr.constant() ? expr.constant() : Formula(expr, symbols_).at(sizes);
}

std::vector<NamedSize> SizeSpace::nameSizes(const SizeChoice &sizes,
                                            std::span<const size_t> only) const {
  auto isWanted = [&](Expr symbol) {
    return only.empty() ||
           std::ranges::any_of(only, [&](size_t i) { return symbols_[i] == symbol; });
  };
  std::vector<NamedSize> named;
  std::vector<Expr> seen;
  for (const auto &[name, size] : dimensions_) {
    if (std::ranges::none_of(symbolsOf(size), isWanted) || std::ranges::count(seen, size) > 0)
      continue;
    seen.push_back(size);
    named.push_back({name, evaluate(size, sizes).value_or(0)});
  }
  return named;
}

} // namespace pumice
