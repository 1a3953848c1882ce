// Halves are for the bulk of a network: weights and what flows between products. Statistics stay in
// float32, where they cost little, and so does whatever an analysis finds a reason for.
#include "Analyses.h"

#include "pumice/IR/Roles.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace pumice {
namespace precision {
namespace {

struct Uses {
  bool matrixOperand = false;
  bool gathered = false;
  /// Why a product needs it in float32.
  std::string exactBecause;
};

Uses usesOf(const Findings &findings, ValueId id) {
  Uses uses;
  for (ValueId userId : findings.users[id]) {
    const Value &user = findings.graph[userId];
    // Scales of a quantized weight are loaded within an operand, but are not one.
    for (Scalar operand : matrixOperandsOf(user))
      uses.matrixOperand |= operand.op() == ScalarOp::Load && operand->tensor == id;
    for (Scalar load : loadsOf(user.bodies()))
      uses.gathered |= load->tensor == id && std::ranges::any_of(load->index, [](Expr position) {
                         return position->hasIndirect;
                       });
    if (auto exact = findings.exact.find(userId);
        exact != findings.exact.end() && (findings.constant[id] || !matrixOperandsOf(user).empty()))
      uses.exactBecause = exact->second;
  }
  return uses;
}

bool isBulkWeight(const Value &value, const Uses &uses) {
  return uses.matrixOperand || (uses.gathered && value.rank() > 1);
}

/// Whether `term` only picks among halves, so that rounding it to one changes nothing.
bool picksHalves(const Findings &findings, Scalar term) {
  std::unordered_set<Scalar> picking;
  auto allPick = [&](std::span<const Scalar> operands) {
    return std::ranges::all_of(operands, [&](Scalar one) { return picking.contains(one); });
  };
  auto picks = [&](Scalar part) {
    switch (part.op()) {
    case ScalarOp::Constant:
      return part.constant() == 0 || std::isinf(part.constant().value_or(0));
    case ScalarOp::Load:
      return findings.result.halved.contains(part->tensor) || part->stored == DType::F16;
    case ScalarOp::Select:
      return allPick(std::span(part->operands).subspan(1));
    case ScalarOp::Max:
    case ScalarOp::Min:
    case ScalarOp::Neg:
    case ScalarOp::Abs:
      return allPick(part->operands);
    default:
      return false;
    }
  };
  forEachPart(term, [&](Scalar part) {
    if (picks(part))
      picking.insert(part);
  });
  return picking.contains(term);
}

bool carriesActivations(const Findings &findings, ValueId id, const Uses &uses) {
  const Graph &graph = findings.graph;
  const Value &value = graph[id];
  if (value.is<prim::Contraction, prim::Attention>()) {
    // The chunks of a long sum may be far larger than the sum.
    auto sumsIt = [&](ValueId user) {
      return graph[user].is<prim::Reduce>() && graph[user].sources == value.sources &&
             !value.sources.empty();
    };
    return std::ranges::none_of(findings.users[id], sumsIt);
  }
  const auto *reduce = value.as<prim::Reduce>();
  // An extreme is found again by comparing it with each term, as for its index.
  bool selects = reduce && (reduce->combine == Combine::Max || reduce->combine == Combine::Min) &&
                 picksHalves(findings, reduce->term);
  if (!value.is<prim::Map>() && !selects)
    return false;
  uint64_t variables = 0;
  for (Expr variable : value.outerVariables())
    variables |= variable->variables;
  return std::ranges::any_of(loadsOf(value.bodies()), [&](Scalar load) {
    auto wide = findings.wide.find(load->tensor);
    bool isScaledSum = wide != findings.wide.end() && wide->second.empty();
    if (findings.result.halved.contains(load->tensor) || graph[load->tensor].dtype == DType::F16 ||
        isScaledSum)
      return (variables & ~load->variables) == 0 || uses.matrixOperand;
    return uses.matrixOperand && isFloating(load.type()) && value.is<prim::Map>();
  });
}

/// The flags name modules, and calibration names nodes. An inlined map has left only its node.
void findRequests(Findings &findings, std::span<const SourceNode> nodes) {
  for (ValueId id : findings.order) {
    const Value &value = findings.graph[id];
    std::span<const NodeId> sources = value.sources;
    std::string reason;
    for (NodeId node : value.is<prim::Contraction>() || sources.empty() ? sources : sources.last(1))
      reason = reason.empty() ? nodes[node].fp32Reason : reason;
    if (reason.empty() && !value.keepsPrecision)
      continue;
    reason = reason.empty() ? "its operator needs it" : reason;
    findings.wide.emplace(id, reason);
    if (value.keepsPrecision)
      findings.exact.emplace(id, reason);
    // What was not fit to be stored as a half is not fit to be rounded to one on the way in.
    for (ValueId user : findings.users[id])
      if (!sources.empty() && !nodes[sources.back()].fp32Reason.empty())
        for (Scalar load : loadsOf(matrixOperandsOf(findings.graph[user])))
          if (load->tensor == id)
            findings.exact.emplace(user, reason);
  }
  for (ValueId id : findings.order) {
    for (Scalar load : loadsOf(matrixOperandsOf(findings.graph[id]))) {
      const Value &operand = findings.graph[load->tensor];
      if (operand.isGiven() && operand.keepsPrecision)
        findings.exact.emplace(id, "its operand must stay in float32");
      else if (operand.isReplaceable() && operand.dtype == DType::BF16)
        findings.exact.emplace(id, "its weight may be replaced by one that no half holds");
    }
  }
}

void decide(Findings &findings, ValueId id, const std::vector<bool> &exported,
            const std::map<ValueId, ValueId> &inPlace) {
  const Graph &graph = findings.graph;
  const Value &value = graph[id];
  Precisions &result = findings.result;
  auto exact = findings.exact.find(id);
  if (value.is<prim::Contraction, prim::Attention>() && !findings.constant[id] && !value.onCpu) {
    if (exact == findings.exact.end())
      result.narrowsOperands.insert(id);
    else
      result.kept.emplace(id, exact->second);
  }
  auto state = inPlace.find(id);
  // A cache keeps its dtype for the application, so it cannot be widened as other operands are.
  if (value.dtype != DType::F32 && (value.dtype != DType::BF16 || state == inPlace.end()))
    return;

  Uses uses = usesOf(findings, id);
  bool wouldHalve = false;
  if (findings.constant[id])
    wouldHalve = isBulkWeight(value, uses) && result.largest.contains(id);
  else if (state != inPlace.end())
    wouldHalve = uses.matrixOperand && value.get<prim::Scatter>().combine == Combine::Replace &&
                 !graph[state->second].keepsPrecision &&
                 result.largest[state->second] <= kLargestHalf;
  else if (value.isComputed() && !runsOnHost(value) && !exported[id])
    wouldHalve = carriesActivations(findings, id, uses);
  if (!wouldHalve)
    return;
  auto wide = findings.wide.find(id);
  if (wide == findings.wide.end() && uses.exactBecause.empty()) {
    result.halved.insert(id);
    if (state != inPlace.end())
      result.halved.insert(state->second);
  } else if (wide == findings.wide.end() || !wide->second.empty()) {
    result.kept.emplace(id, wide != findings.wide.end() ? wide->second : uses.exactBecause);
  }
}

} // namespace

std::vector<Scalar> matrixOperandsOf(const Value &value) {
  if (const auto *sum = value.as<prim::Contraction>())
    return {sum->lhs, sum->rhs};
  if (const auto *attention = value.as<prim::Attention>())
    return {attention->query, attention->key, attention->value};
  return value.is<prim::Recurrence>() ? value.get<prim::Recurrence>().weights
                                      : std::vector<Scalar>();
}

} // namespace precision

Precisions choosePrecision(Graph &graph, std::span<const SourceNode> nodes) {
  using namespace precision;
  widenBfloatOperands(graph);
  Findings findings{graph};
  std::map<ValueId, SliceMagnitudes> measured = measureConstants(findings);
  findRequests(findings, nodes);
  findExtremes(findings);
  findSensitive(findings);
  findStatePaths(findings);
  scaleFaintSlices(findings, measured, [&](ValueId id) {
    Uses uses = usesOf(findings, id);
    return isBulkWeight(graph[id], uses) && uses.exactBecause.empty() &&
           !findings.wide.contains(id);
  });

  std::vector<bool> exported = valuesForHost(graph);
  std::map<ValueId, ValueId> inPlace = updatesInPlace(graph);
  for (ValueId id : findings.order)
    decide(findings, id, exported, inPlace);
  return std::move(findings.result);
}

} // namespace pumice
