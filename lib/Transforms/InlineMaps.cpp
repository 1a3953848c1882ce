// Works from the outputs back, so that each map is judged by the loads that its users will really
// make once everything after it has been inlined.
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/Transforms/Passes.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace pumice {
namespace {

/// Repeated work for each element that still costs less than storing and loading it.
constexpr double kRepeatedWorkAllowance = 48;
/// Work in all that costs less than a dispatch.
constexpr double kWorkOfDispatch = 65536;
/// Keeps shaders small enough for every driver's compiler.
constexpr size_t kLargestInlinedCode = 224;

int costOf(ScalarOp op) {
  if (op == ScalarOp::Constant || op == ScalarOp::Symbolic)
    return 0;
  if (op == ScalarOp::Load)
    return 3;
  return op >= ScalarOp::Sqrt || op == ScalarOp::Div || op == ScalarOp::Rem ? 8 : 1;
}

/// Work that does not depend on the last axis is shared between the lanes of a vector.
double costOf(const Value &map) {
  double cost = 0;
  forEachPart(map.bodies(), [&](Scalar part) {
    cost += costOf(part.op()) * (map.rank() > 0 && part.uses(map.rank() - 1) ? 1 : 0.25);
  });
  return cost;
}

struct BodyUse {
  Scalar body;
  /// How often its kernel evaluates it.
  double evaluations;
  bool isMatrixOperand = false;
};

std::vector<BodyUse> bodyUsesOf(const Value &user) {
  double outer = likelyCount(user.shape), inner = likelyCount(user.inner());
  if (const auto *sum = user.as<prim::Contraction>())
    return {{sum->lhs, outer * inner, true}, {sum->rhs, outer * inner, true}, {sum->addend, outer}};
  if (const auto *attention = user.as<prim::Attention>()) {
    double queries = outer / likelyCount({user.shape.back()}),
           scores = queries * likelyCount({attention->keys});
    return {{attention->query, scores, true},
            {attention->key, scores, true},
            {attention->value, scores, true},
            {attention->score, scores},
            {attention->keyLimit.value_or(Scalar::boolean(true)), queries}};
  }
  std::vector<BodyUse> uses;
  // Each step waits for the one before it, so it should only load what it needs.
  if (user.is<prim::Recurrence>()) {
    for (Scalar body : user.bodies())
      uses.push_back({body, outer * inner, true});
    return uses;
  }
  const auto *scatter = user.as<prim::Scatter>();
  for (Scalar body : user.bodies())
    uses.push_back({body, !scatter ? likelyCount(user.extents()) : uses.empty() ? outer : inner});
  return uses;
}

class Inliner {
public:
  explicit Inliner(Graph &graph)
      : graph_(graph), order_(graph.liveValues()), constant_(graph.constantValues()),
        results_(resultValues(graph)), users_(graph.values.size()), hosted_(graph.values.size()) {}

  void run() {
    for (ValueId id : order_)
      hosted_[id] = hasHost(id);
    for (ValueId id : std::views::reverse(order_)) {
      if (shouldInline(id)) {
        for (ValueId user : users_[id]) {
          inlineInto(graph_, user, id);
          for (Scalar load : loadsOf(graph_[id].bodies()))
            users_[load->tensor].insert(user);
        }
      } else {
        for (Scalar load : loadsOf(graph_[id].bodies()))
          users_[load->tensor].insert(id);
      }
    }
  }

private:
  /// Whether the map can run at the end of another kernel, where storing it costs no dispatch.
  bool hasHost(ValueId id) const {
    const Value &map = graph_[id];
    if (!map.is<prim::Map>())
      return false;
    return std::ranges::any_of(loadsOf(map.bodies()), [&](Scalar load) {
      const Value &operand = graph_[load->tensor];
      bool anchor =
          operand.is<prim::Contraction>() || operand.is<prim::Attention>() || hosted_[load->tensor];
      return !constant_[load->tensor] && (operand.is<prim::Reduce>() ||
                                          (anchor && product(operand.shape) == product(map.shape)));
    });
  }

  /// Widening an integer tensor, which stays small in memory if its users do the widening.
  bool dequantizes(const Value &map) const {
    std::vector<Scalar> loads = loadsOf(map.bodies());
    // Scales that are not constant, as those of a cache, are fewer than the elements.
    std::erase_if(loads, [&](Scalar load) {
      const Value &operand = graph_[load->tensor];
      return constant_[load->tensor] ||
             (isFloating(operand.dtype) && map.rank() > 0 && !load.uses(map.rank() - 1));
    });
    return loads.size() == 1 && isInteger(loads[0]->stored) && byteSize(loads[0]->stored) == 1 &&
           isFloating(map.dtype) && partCount(map.bodies()) <= 12 &&
           product(graph_[loads[0]->tensor].shape) == product(map.shape);
  }

  bool shouldInline(ValueId id) const {
    const Value &map = graph_[id];
    if (!map.is<prim::Map>() || results_[id] || constant_[id] || users_[id].empty())
      return false;
    size_t parts = codeSize(map.bodies());
    double evaluated = 0;
    bool feedsProduct = false;
    for (ValueId userId : users_[id]) {
      const Value &user = graph_[userId];
      size_t copies = 0;
      for (const BodyUse &use : bodyUsesOf(user)) {
        for (Scalar load : loadsOf(use.body)) {
          if (load->tensor != id)
            continue;
          if (!keepsIndicesShallow(graph_, load))
            return false;
          ++copies;
          evaluated += use.evaluations;
          feedsProduct |= use.isMatrixOperand;
        }
      }
      if (runsOnHost(user) != map.onCpu ||
          codeSize(user.bodies()) + copies * parts > kLargestInlinedCode)
        return false;
    }
    if (dequantizes(map))
      return true;
    // Where a kernel can end by quantizing, it stores a quarter of the bytes.
    if (feedsProduct || (hosted_[id] && isInteger(map.dtype) && byteSize(map.dtype) == 1))
      return false;
    double repeats = evaluated / likelyCount(map.shape) - 1;
    if (repeats < 0.01)
      return true;
    double cost = costOf(map);
    bool isHardlyMoreThanALoad = cost <= costOf(ScalarOp::Load) + 1;
    return !hosted_[id] && (isHardlyMoreThanALoad || repeats * cost <= kRepeatedWorkAllowance ||
                            evaluated * cost <= kWorkOfDispatch);
  }

  Graph &graph_;
  std::vector<ValueId> order_;
  std::vector<bool> constant_;
  std::vector<bool> results_;
  /// Among the values decided so far, those that stay and load the id.
  std::vector<std::set<ValueId>> users_;
  std::vector<bool> hosted_;
};

} // namespace

void inlineMaps(Graph &graph) { Inliner(graph).run(); }

} // namespace pumice
