#include "pumice/IR/Roles.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"

#include <algorithm>

namespace pumice {

std::vector<bool> valuesForHost(const Graph &graph) {
  std::vector<bool> read(graph.values.size()), constant = graph.constantValues();
  for (const Port &output : graph.outputs)
    if (output.kind == PortKind::Tensor)
      read[output.tensor] = true;
  for (const StateUpdate &update : graph.updates)
    read[update.value] = read[update.value] || graph[update.state].onCpu;
  for (ValueId id : graph.liveValues())
    if (runsOnHost(graph[id]))
      for (ValueId operand : graph.operandsOf(id))
        read[operand] = true;
  for (ValueId id = 0; id < read.size(); ++id)
    read[id] = read[id] && graph[id].isComputed() && !runsOnHost(graph[id]) && !constant[id];
  return read;
}

std::map<ValueId, ValueId> updatesInPlace(const Graph &graph) {
  std::map<ValueId, ValueId> states;
  if (graph.updates.empty())
    return states;
  std::vector<std::vector<ValueId>> users = usersOf(graph);
  for (auto [state, id] : graph.updates) {
    const Value &value = graph[id];
    const auto *scatter = value.as<prim::Scatter>();
    if (!scatter || value.onCpu || graph[state].onCpu || value.shape != graph[state].shape ||
        scatter->initial != graph.load(state, value.outerVariables()) || users[state].size() != 1)
      continue;
    std::vector<Scalar> others = scatter->destination;
    others.insert(others.end(), {scatter->update, scatter->mask});
    if (std::ranges::count(loadsOf(others), state, [](Scalar load) { return load->tensor; }) == 0)
      states.emplace(id, state);
  }
  return states;
}

} // namespace pumice
