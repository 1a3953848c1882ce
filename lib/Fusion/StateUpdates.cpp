#include "Stages.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"

#include <algorithm>

namespace pumice::planning {
namespace {

/// Whether the update is a scatter into the state's old value, which nothing else needs.
bool canUpdateInPlace(const Planner &planner, StateUpdate update) {
  const Value &value = planner.graph[update.value];
  if (!value.is<prim::Scatter>() || value.onCpu || planner.constant[update.value] ||
      planner.aliases.contains(update.value) || value.shape != planner.graph[update.state].shape ||
      value.bodies()[0] != planner.graph.load(update.state, value.outerVariables()))
    return false;
  return planner.users[update.state].size() == 1 &&
         std::ranges::none_of(loadsOf(std::span<const Scalar>(value.bodies()).subspan(1)),
                              [&](Scalar load) { return load->tensor == update.state; });
}

} // namespace

void placeStateUpdates(Planner &planner) {
  Graph &graph = planner.graph;
  std::vector<Region> &regions = planner.fused.regions;
  regions = partition(graph);
  std::vector<bool> results(graph.values.size());
  for (const Port &output : graph.outputs)
    if (output.kind == PortKind::Tensor)
      results[output.tensor] = true;
  for (const Region &region : regions)
    for (ValueId id : region.values)
      if (const prim::ControlFlow *control = graph[id].controlFlow())
        for (ValueId operand : control->operands)
          results[operand] = true;

  for (StateUpdate update : graph.updates) {
    if (graph[update.state].onCpu) {
      results[update.value] = true;
    } else if (canUpdateInPlace(planner, update)) {
      planner.aliases[update.value] = update.state;
    } else {
      ValueId copy = addCopy(graph, update.value);
      graph[copy].onCpu = false;
      planner.aliases[copy] = update.state;
      planner.users[update.value].push_back(copy);
      if (regions.empty() || regions.back().onCpu)
        regions.emplace_back();
      regions.back().values.push_back(copy);
    }
  }

  planner.users.resize(graph.values.size());
  planner.constant.resize(graph.values.size());
  planner.exported.resize(graph.values.size());
  for (ValueId id = 0; id < results.size(); ++id)
    planner.exported[id] =
        graph[id].isComputed() && !graph[id].onCpu && !planner.constant[id] &&
        (results[id] || std::ranges::any_of(planner.users[id],
                                            [&](ValueId user) { return runsOnHost(graph[user]); }));
}

} // namespace pumice::planning
