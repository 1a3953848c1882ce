#include "ChooseSizes.h"

#include <algorithm>

namespace pumice {
namespace {

/// A call fits if the CPU executor needs no more bytes and visits no more points than these.
constexpr double kMostBytes = 1e9;
constexpr double kMostPoints = 2e10;
constexpr int64_t kModestSize = 17;
constexpr size_t kMostEmptyCalls = 4;

bool fitsTheCpu(const Graph &graph, std::span<const ValueId> live, const SizeSpace &space,
                const SizeChoice &sizes) {
  auto count = [&](const Shape &shape) {
    double points = 1;
    for (Expr extent : shape)
      points *= static_cast<double>(space.evaluate(extent, sizes).value_or(1));
    return points;
  };
  double bytes = 0, points = 0;
  for (ValueId id : live) {
    const Value &value = graph[id];
    if (product(value.shape).constant() && product(value.inner()).constant())
      continue;
    bytes += count(value.shape) * static_cast<double>(byteSize(value.dtype));
    points += count(value.shape) * (value.is<prim::Scatter>() ? 1 : count(value.inner()));
  }
  return bytes <= kMostBytes && points <= kMostPoints;
}

int64_t largestFitting(const Graph &graph, const SizeSpace &space) {
  std::vector<ValueId> live = graph.liveValues();
  int64_t fitting = 1;
  for (int64_t step = int64_t{1} << 24; step > 0 && !space.symbols().empty(); step /= 2)
    fitting += fitsTheCpu(graph, live, space, space.allNear(fitting + step)) ? step : 0;
  return fitting;
}

void addIfNew(std::vector<SizeChoice> &chosen, const std::optional<SizeChoice> &sizes) {
  if (sizes && std::ranges::count(chosen, *sizes) == 0)
    chosen.push_back(*sizes);
}

} // namespace

ChosenSizes chooseSizes(const Graph &graph, const SizeSpace &space) {
  int64_t most = largestFitting(graph, space);
  SizeChoice smallest = space.allNear(1), largest = space.allNear(most), middle;
  for (size_t i = 0; i < smallest.size(); ++i)
    middle.push_back(std::min((smallest[i] + (largest[i] - smallest[i]) / 2) | 1, largest[i]));

  ChosenSizes chosen;
  for (const SizeChoice &wish : {smallest, middle, largest})
    addIfNew(chosen.spanning, space.admittedNear(wish));
  if (chosen.spanning.empty())
    return chosen;
  chosen.modest =
      space.admittedNear(space.allNear(std::min(kModestSize, most))).value_or(chosen.spanning[0]);

  for (size_t i = 0; i < smallest.size() && chosen.empty.size() < kMostEmptyCalls; ++i) {
    if (!space.symbols()[i].range().contains(0))
      continue;
    SizeChoice wish = chosen.modest;
    wish[i] = 0;
    if (std::optional<SizeChoice> sizes = space.admittedNear(wish); sizes && (*sizes)[i] == 0)
      addIfNew(chosen.empty, sizes);
  }
  return chosen;
}

} // namespace pumice
