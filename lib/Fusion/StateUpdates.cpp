#include "Context.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Roles.h"

namespace pumice::fusion {

void placeStateUpdates(Context &context) {
  Graph &graph = context.graph;
  std::vector<Region> &regions = context.fused.regions;
  regions = partition(graph);
  context.aliases = updatesInPlace(graph);
  for (StateUpdate update : graph.updates) {
    if (graph[update.state].onCpu || context.memoryOf(update.value) == update.state)
      continue;
    ValueId copy = addCopy(graph, update.value);
    graph[copy].onCpu = false;
    context.adoptNewValues();
    // Even a constant is copied at each call.
    context.constant[copy] = false;
    context.aliases[copy] = update.state;
    if (regions.empty() || regions.back().onCpu)
      regions.emplace_back();
    regions.back().values.push_back(copy);
  }
}

} // namespace pumice::fusion
