#include "MadeUpCalls.h"

#include <algorithm>

namespace pumice {

MadeUpCalls::MadeUpCalls(const WeightProbes &probes)
    : probes_(probes), space_(probes.graph), generator_(probes.graph, space_) {}

SizeChoice MadeUpCalls::wishFor(int64_t length, int64_t position) const {
  SizeChoice wish = space_.allNear(position), ones = space_.allNear(1),
             lengths = space_.allNear(length);
  auto take = [&](Expr size, const SizeChoice &from) {
    for (Expr symbol : symbolsOf(size)) {
      size_t place = std::ranges::find(space_.symbols(), symbol) - space_.symbols().begin();
      wish[place] = from[place];
    }
  };
  std::vector<Expr> batches;
  for (const Port &port : probes_.graph.inputs) {
    if (port.kind != PortKind::Tensor)
      continue;
    const Shape &shape = probes_.graph[port.tensor].shape;
    for (Expr size : shape) {
      take(size, lengths);
      if (!size.constant() && symbolsOf(size) != symbolsOf(shape[0]))
        batches.push_back(shape[0]);
    }
  }
  for (Expr size : batches)
    take(size, ones);
  return wish;
}

int64_t MadeUpCalls::rowsAt(const SizeChoice &sizes) const {
  std::vector<int64_t> counts;
  for (const WeightProbes::Watched &watched : probes_.weights) {
    for (size_t probe : watched.activations) {
      std::span<const Expr> shape = probes_.graph[probes_.probes[probe]].shape;
      if (auto count = space_.evaluate(product(shape.first(shape.size() - 1)), sizes))
        counts.push_back(*count);
    }
  }
  std::ranges::sort(counts);
  return counts.empty() ? 1 : std::max<int64_t>(counts[counts.size() / 2], 1);
}

std::vector<TypicalCall> MadeUpCalls::make(int64_t rows, int attempt) {
  // Each call reads every weight, however few its rows.
  constexpr int64_t kRowsForEachCall = 8;
  constexpr int64_t kLongest = int64_t{1} << 16;
  // The shortest length that gives as many rows as any that is not too long.
  int64_t longest = 1, length = 0;
  for (int64_t step = kLongest / 2; step > 0; step /= 2)
    longest += rowsAt(wishFor(longest + step, 0)) <= rows ? step : 0;
  int64_t most = rowsAt(wishFor(longest, 0));
  for (int64_t step = kLongest / 2; step > 0; step /= 2)
    length += rowsAt(wishFor(length + step, 0)) < most ? step : 0;
  length = most == 1 ? kRowsForEachCall : length + 1;

  std::vector<TypicalCall> calls;
  for (int64_t seen = 0; 4 * seen < 3 * rows && std::ssize(calls) * kRowsForEachCall < rows;) {
    std::optional<SizeChoice> sizes = space_.admittedNear(wishFor(length, seen));
    if (!sizes)
      break;
    generator_.setPosition(seen);
    calls.emplace_back(
        [run = generator_.generate(*sizes, Level::Typical, attempt).run](
            const runtime::Program &, runtime::Instance &instance) { run(instance); });
    seen += rowsAt(*sizes);
  }
  return calls;
}

} // namespace pumice
