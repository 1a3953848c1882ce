// Rounding must not build up from call to call. It could on any path by which a state reaches
// itself, whether directly or through other states.
#include "Analyses.h"

#include <llvm/ADT/BitVector.h>

#include <algorithm>
#include <ranges>

namespace pumice::precision {

void findStatePaths(Findings &findings) {
  const Graph &graph = findings.graph;
  size_t count = graph.updates.size();
  if (count == 0)
    return;
  // For each value: the states that it is computed from, and those whose next values it reaches.
  std::vector<llvm::BitVector> from(graph.values.size(), llvm::BitVector(count)), to = from;
  std::vector<std::vector<ValueId>> operands(graph.values.size());
  for (size_t state = 0; state < count; ++state) {
    from[graph.updates[state].state].set(state);
    to[graph.updates[state].value].set(state);
  }
  for (ValueId id : findings.order) {
    operands[id] = graph.operandsOf(id);
    // Integers are exact, so no rounding lasts in them.
    std::erase_if(operands[id], [&](ValueId operand) { return !isFloating(graph[operand].dtype); });
    for (ValueId operand : operands[id])
      from[id] |= from[operand];
  }
  for (ValueId id : std::views::reverse(findings.order))
    for (ValueId operand : operands[id])
      to[operand] |= to[id];

  // For each state: itself, and those that it reaches in any number of calls.
  std::vector<llvm::BitVector> later;
  for (size_t state = 0; state < count; ++state)
    later.emplace_back(to[graph.updates[state].state]).set(state);
  for (size_t via = 0; via < count; ++via)
    for (llvm::BitVector &reached : later)
      if (reached[via])
        reached |= later[via];
  auto isOnPath = [&](ValueId id) {
    return std::ranges::any_of(std::views::iota(size_t{0}, count), [&](size_t state) {
      return to[id][state] && later[state].anyCommon(from[id]);
    });
  };

  for (ValueId id : findings.order) {
    const Value &value = graph[id];
    if (value.isGiven() || from[id].none() || !isOnPath(id))
      continue;
    // What a cache keeps is only ever copied, so it is rounded once.
    const auto *scatter = value.as<prim::Scatter>();
    if (scatter && scatter->combine == Combine::Replace &&
        std::ranges::none_of(loadsOf(scatter->update),
                             [&](Scalar load) { return isOnPath(load->tensor); }) &&
        scatter->initial.op() == ScalarOp::Load &&
        graph[scatter->initial->tensor].is<prim::State>())
      continue;
    const char *reason = "state passes through it to its next value";
    findings.wide.emplace(id, reason);
    findings.exact.emplace(id, reason);
    for (FunctionId callee : value.callees())
      findings.result.exactCallees.insert(callee);
  }
}

} // namespace pumice::precision
