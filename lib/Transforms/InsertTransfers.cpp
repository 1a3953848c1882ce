#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/Transforms/Passes.h"

#include <algorithm>

namespace pumice {
namespace {

/// With fewer channels than this, gathering them costs less than a dispatch.
constexpr int64_t kManyChannels = 8;

/// State lives on the GPU unless only the CPU touches it. Shared state was placed for all its
/// users.
void placeState(Graph &graph) {
  std::vector<std::vector<ValueId>> users = usersOf(graph);
  std::vector<bool> constant = graph.constantValues();
  for (ValueId id = 0; id < users.size(); ++id)
    if (graph[id].is<prim::State>() && !graph[id].get<prim::State>().isShared)
      graph[id].onCpu =
          std::ranges::all_of(users[id], [&](ValueId user) { return runsOnHost(graph[user]); });
  for (StateUpdate &update : graph.updates) {
    // Another state's old value must be saved before any state is overwritten.
    if (graph[update.value].is<prim::State>()) {
      bool onCpu = graph[update.value].onCpu;
      update.value = addCopy(graph, update.value);
      graph[update.value].onCpu = onCpu;
    }
  }
}

/// Gives a convolution that reads an uploaded tensor a copy, which is laid out to suit it.
void stageConvolutionInputs(Graph &graph, const std::vector<bool> &constant) {
  for (ValueId id : graph.liveValues()) {
    const Value &value = graph[id];
    if (!value.is<prim::Contraction>() || value.onCpu || constant[id])
      continue;
    Scalar lhs = value.get<prim::Contraction>().lhs;
    Shape inner = value.inner();
    if (lhs.op() != ScalarOp::Load || lhs->index.empty() ||
        (!graph[lhs->tensor].is<prim::Input>() && !graph[lhs->tensor].onCpu))
      continue;
    unsigned channels = value.rank() + inner.size() - 1;
    bool slides = std::ranges::count(inner, Expr(1)) + 1 < std::ssize(inner);
    if (!slides || lhs->index.back().uses(channels) || typicalValue(inner.back()) < kManyChannels)
      continue;
    ValueId copy = addCopy(graph, lhs->tensor);
    graph[copy].onCpu = false;
    graph[copy].name = graph[id].name;
    graph[copy].sources = graph[id].sources;
    redirectLoads(graph[id], lhs->tensor, copy);
  }
}

} // namespace

void insertTransfers(Graph &graph) {
  placeState(graph);
  std::vector<bool> constant = graph.constantValues();
  std::vector<ValueId> live = graph.liveValues();
  std::unordered_map<ValueId, ValueId> exports;
  auto forHost = [&](ValueId id) {
    if (constant[id] || graph[id].onCpu || graph[id].is<prim::Input>())
      return id;
    auto [entry, added] = exports.try_emplace(id);
    if (added)
      entry->second = addCopy(graph, id);
    return entry->second;
  };
  for (ValueId id : live)
    if (runsOnHost(graph[id]) && !constant[id])
      for (Scalar load : loadsOf(graph[id].bodies()))
        if (ValueId copy = forHost(load->tensor); copy != load->tensor)
          redirectLoads(graph[id], load->tensor, copy);
  for (ValueId id : live) {
    if (!graph[id].controlFlow())
      continue;
    std::vector<ValueId> operands = graph[id].controlFlow()->operands;
    std::ranges::transform(operands, operands.begin(), forHost);
    graph[id].controlFlow()->operands = operands;
  }
  for (Port &output : graph.outputs)
    if (output.kind == PortKind::Tensor)
      output.tensor = forHost(output.tensor);
  for (StateUpdate &update : graph.updates)
    if (graph[update.state].onCpu)
      update.value = forHost(update.value);
  stageConvolutionInputs(graph, graph.constantValues());
}

} // namespace pumice
