// Halves are for the bulk of a network: weights and what flows between products. Statistics, masks
// and values made from positions stay in float32, where they cost little and range matters.
#include "Stages.h"

#include "pumice/Cpu/ConstantEvaluator.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace pumice::planning {
namespace {

constexpr double kLargestHalf = 65504;

bool exceedsHalf(double value) { return std::isfinite(value) && std::abs(value) > kLargestHalf; }

bool holdsHugeElement(const Graph &graph, ValueId id) {
  bool found = false;
  ConstantEvaluator(graph).stream(id, [&](std::span<const std::byte> bytes) {
    for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
      float element = 0;
      std::memcpy(&element, &bytes[offset], sizeof element);
      found |= exceedsHalf(element);
    }
  });
  return found;
}

/// Whether a number beyond the range of a half may reach the result of `body`.
bool passesHugeNumber(const Planner &planner, Scalar body) {
  std::unordered_map<Scalar, bool> huge;
  forEachPart(body, [&](Scalar part) {
    bool bounded = part.op() == ScalarOp::Exp || part.op() >= ScalarOp::Log;
    if (!isFloating(part.type()) || bounded)
      huge[part] = false;
    else if (part.op() == ScalarOp::Load)
      huge[part] = planner.huge[part->tensor];
    else
      huge[part] =
          exceedsHalf(part.constant().value_or(0)) ||
          std::ranges::any_of(part->operands, [&](Scalar operand) { return huge[operand]; });
  });
  return huge[body];
}

struct Uses {
  bool matrixOperand = false;
  bool gathered = false;
  bool other = false;
};

Uses usesOf(const Planner &planner, ValueId id) {
  Uses uses;
  for (ValueId userId : planner.users[id]) {
    const Value &user = planner.graph[userId];
    size_t operands = user.is<prim::Contraction>() ? 2 : user.is<prim::Attention>() ? 3 : 0;
    for (size_t body = 0; body < user.bodies().size(); ++body) {
      for (Scalar load : loadsOf(user.bodies()[body])) {
        if (load->tensor != id)
          continue;
        bool indirect = std::ranges::any_of(load->index, [](Expr at) { return at->hasIndirect; });
        if (user.keepsPrecision)
          return {.other = true};
        // Scales of a quantized weight are loaded within an operand, but are not one.
        bool whole = load == user.bodies()[body];
        (body < operands && whole ? uses.matrixOperand
         : indirect               ? uses.gathered
                                  : uses.other) = true;
      }
    }
  }
  return uses;
}

bool carriesActivations(const Planner &planner, const Value &value, const Uses &uses) {
  if (value.is<prim::Contraction>() || value.is<prim::Attention>())
    return true;
  bool selects = value.is<prim::Reduce>() && (value.get<prim::Reduce>().combine == Combine::Max ||
                                              value.get<prim::Reduce>().combine == Combine::Min);
  if (!value.is<prim::Map>() && !(value.is<prim::Reduce>() && selects))
    return false;
  int64_t size = typicalValue(product(value.shape));
  return std::ranges::any_of(loadsOf(value.bodies()), [&](Scalar load) {
    const Value &operand = planner.graph[load->tensor];
    if (planner.element[load->tensor] == DType::F16)
      return typicalValue(product(operand.shape)) * kLanes >= size || uses.matrixOperand;
    return uses.matrixOperand && isFloating(operand.dtype) && value.is<prim::Map>();
  });
}

} // namespace

void choosePrecision(Planner &planner) {
  const Graph &graph = planner.graph;
  planner.huge.assign(graph.values.size(), false);
  for (const Value &value : graph.values)
    planner.element.push_back(value.dtype);
  if (!planner.options.halves)
    return;

  for (ValueId id : graph.liveValues()) {
    const Value &value = graph[id];
    if (value.dtype != DType::F32)
      continue;
    Uses uses = usesOf(planner, id);
    bool halve = false;
    if (planner.constant[id]) {
      bool readAtRunTime = std::ranges::any_of(
          planner.users[id], [&](ValueId user) { return !planner.constant[user]; });
      planner.huge[id] =
          readAtRunTime && (uses.other || uses.gathered) && holdsHugeElement(graph, id);
      halve = uses.matrixOperand || (uses.gathered && value.rank() > 1);
    } else if (value.is<prim::Input>()) {
      // One that is only ever broadcast is likely an additive mask, filled with finfo.min.
      planner.huge[id] =
          !uses.matrixOperand && std::ranges::all_of(planner.users[id], [&](ValueId user) {
            return typicalValue(product(graph[user].shape)) > typicalValue(product(value.shape));
          });
    } else if (planner.aliases.contains(id)) {
      halve = uses.matrixOperand && value.is<prim::Scatter>() &&
              value.get<prim::Scatter>().combine == Combine::Replace;
    } else if (value.isComputed()) {
      planner.huge[id] = (value.is<prim::Map>() || value.is<prim::Reduce>()) &&
                         passesHugeNumber(planner, value.bodies()[0]);
      halve = !value.onCpu && !planner.exported[id] && carriesActivations(planner, value, uses);
    }
    if (halve && !planner.huge[id] && !value.keepsPrecision &&
        !graph[planner.memoryOf(id)].keepsPrecision)
      planner.element[id] = planner.element[planner.memoryOf(id)] = DType::F16;
  }
}

} // namespace pumice::planning
