#include "Traits.h"

#include "pumice/IR/Rewrite.h"

#include <algorithm>
#include <set>
#include <utility>

namespace pumice {
namespace {

bool hasRandomKey(Expr expr) {
  return std::ranges::any_of(symbolsOf(expr),
                             [](Expr symbol) { return symbol->origin == SymbolOrigin::RandomKey; });
}

bool drawsNumbers(const Value &value) {
  bool draws = false;
  forEachPart(value.bodies(), [&](Scalar part) {
    draws = draws || (part.op() == ScalarOp::Symbolic && hasRandomKey(part->index[0]));
  });
  return draws;
}

bool roundsFloats(const Value &value) {
  bool rounds = false;
  forEachPart(value.bodies(), [&](Scalar part) {
    rounds = rounds || (part.op() == ScalarOp::Convert && isInteger(part.type()) &&
                        isFloating(part.operand(0).type()));
  });
  for (Scalar body : value.bodies())
    rounds = rounds || isFloating(body.type());
  // The positions that a sort gives are exact, whatever its keys.
  return rounds && !value.is<prim::Sort>() && isInteger(value.dtype);
}

/// Whether `test` holds for the value, or for one in a function that it calls.
bool holdsWithin(const Module &module, const Value &value, bool (*test)(const Value &)) {
  return test(value) || std::ranges::any_of(value.callees(), [&](FunctionId callee) {
           return std::ranges::any_of(module.functions[callee].values, [&](const Value &inner) {
             return holdsWithin(module, inner, test);
           });
         });
}

/// By value: whether it is a source, or a value that `carries` from one, in this call or the last.
std::vector<bool> reachedFrom(const Module &module, bool (*isSource)(const Value &),
                              bool (*carries)(const Value &)) {
  const Graph &graph = module.entry();
  std::vector<ValueId> live = graph.liveValues();
  std::vector<bool> reached(graph.values.size());
  for (bool reachedState = true; std::exchange(reachedState, false);) {
    for (ValueId id : live)
      reached[id] = reached[id] || holdsWithin(module, graph[id], isSource) ||
                    (carries(graph[id]) &&
                     std::ranges::any_of(graph.operandsOf(id), [&](ValueId operand) -> bool {
                       return reached[operand];
                     }));
    for (const StateUpdate &update : graph.updates) {
      if (reached[update.value] && !reached[update.state]) {
        reached[update.state] = true;
        reachedState = true;
      }
    }
  }
  return reached;
}

/// By value: the inputs whose integers it holds, moved about or after some arithmetic.
std::vector<std::set<size_t>> inputsHeld(const Graph &graph) {
  std::vector<std::set<size_t>> holds(graph.values.size());
  for (size_t input = 0; input < graph.inputs.size(); ++input)
    if (graph.inputs[input].kind == PortKind::Tensor)
      holds[graph.inputs[input].tensor].insert(input);
  for (ValueId id : graph.liveValues())
    if (graph[id].is<prim::Map>() && isInteger(graph[id].dtype))
      for (ValueId operand : graph.operandsOf(id))
        holds[id].insert(holds[operand].begin(), holds[operand].end());
  return holds;
}

} // namespace

std::vector<OutputTraits> traitsOfOutputs(const Module &module) {
  const Graph &graph = module.entry();
  std::vector<bool> random = reachedFrom(module, drawsNumbers, [](const Value &) { return true; });
  std::vector<bool> rounded = reachedFrom(module, roundsFloats, [](const Value &value) {
    return isInteger(value.dtype) && !value.is<prim::Sort>();
  });
  std::vector<OutputTraits> traits;
  for (const Port &port : graph.outputs) {
    OutputTraits &found = traits.emplace_back();
    for (ValueId id :
         port.kind == PortKind::Tensor ? std::vector{port.tensor} : graph.readsOf(port.number)) {
      found.isRandom = found.isRandom || random[id];
      found.isRounded = found.isRounded || rounded[id];
    }
  }
  return traits;
}

std::vector<Shape> extentsIndexedByInputs(const Graph &graph) {
  std::vector<Shape> extents(graph.inputs.size());
  std::vector<std::set<size_t>> holds = inputsHeld(graph);
  for (ValueId id : graph.liveValues()) {
    auto noteIndex = [&](Expr part) {
      if (part.kind() != ExprKind::Indirect)
        return;
      for (Scalar load : loadsOf(indirectSource(part)))
        for (size_t input : holds[load->tensor])
          extents[input].push_back(part->operands[0]);
    };
    forEachPart(graph[id].bodies(), [&](Scalar part) {
      for (Expr index : part->index)
        forEachPart(index, noteIndex);
    });
  }
  return extents;
}

std::vector<bool> positionInputs(const Graph &graph) {
  std::vector<bool> isPosition(graph.inputs.size());
  std::vector<std::set<size_t>> holds = inputsHeld(graph);
  for (ValueId id : graph.liveValues()) {
    const auto *scatter = graph[id].as<prim::Scatter>();
    if (!scatter || scatter->combine != Combine::Replace || graph.updates.empty())
      continue;
    for (Scalar load : loadsOf(scatter->destination))
      for (size_t input : holds[load->tensor])
        isPosition[input] = true;
  }
  return isPosition;
}

} // namespace pumice
