// A causal mask, or that of a cache which is filled so far, compares each key's position with a
// bound. Keys past it have a weight of exactly zero, so the kernel need not visit them.
#include "pumice/IR/Edit.h"
#include "pumice/IR/Ramps.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/Transforms/Passes.h"

#include <cmath>

namespace pumice {
namespace {

class KeyLimit {
public:
  explicit KeyLimit(Expr key) : key_(key), count_(Scalar::of(key->operands[0], DType::I64)) {}

  /// How many keys can have a score above -inf, if that may be fewer than all.
  std::optional<Scalar> of(Scalar score) {
    visitScore(score);
    return limit_ ? std::optional(cast(*limit_, DType::I32)) : std::nullopt;
  }

private:
  void visitScore(Scalar score) {
    if (score.op() == ScalarOp::Add || score.op() == ScalarOp::Narrow)
      for (Scalar term : score->operands)
        visitScore(term);
    for (size_t masked = 1; masked <= 2 && score.op() == ScalarOp::Select; ++masked) {
      if (score.operand(masked).constant() == -INFINITY) {
        visitCondition(masked == 2 ? score.operand(0) : ~score.operand(0));
        visitScore(score.operand(3 - masked));
      }
    }
  }

  /// A condition that every visible key meets.
  void visitCondition(Scalar condition) {
    ScalarOp op = condition.op();
    if (op == ScalarOp::And) {
      visitCondition(condition.operand(0));
      visitCondition(condition.operand(1));
    } else if (op == ScalarOp::Symbolic) {
      visitCondition(condition->index[0]);
    } else if (op == ScalarOp::Less || op == ScalarOp::AtMost) {
      compare(condition.operand(0), condition.operand(1), op == ScalarOp::AtMost);
    } else if (op == ScalarOp::Not) {
      Scalar hidden = condition.operand(0);
      if (hidden.op() == ScalarOp::Less || hidden.op() == ScalarOp::AtMost)
        compare(hidden.operand(1), hidden.operand(0), hidden.op() == ScalarOp::Less);
    }
  }

  void visitCondition(Expr condition) {
    if (condition.kind() == ExprKind::Min) {
      visitCondition(condition->operands[0]);
      visitCondition(condition->operands[1]);
    } else if (condition.kind() == ExprKind::NonNegative) {
      Expr last = condition->operands[0] + key_;
      if (!last.uses(key_->number) && !last->hasIndirect)
        tighten(Scalar::of(min(max(last + 1, 0), key_->operands[0]), DType::I64));
    }
  }

  void compare(Scalar position, Scalar bound, bool inclusive) {
    std::optional<Scalar> offset = offsetOfRamp(position, key_);
    if (!offset || offset->constant() != 0 || bound.uses(key_->number) ||
        contains(bound, ScalarOp::Check))
      return;
    // Clamped before the increment, which could otherwise wrap.
    Scalar end = min(cast(bound, DType::I64), count_) + (inclusive ? 1 : 0);
    tighten(max(min(end, count_), 0));
  }

  void tighten(Scalar limit) { limit_ = limit_ ? min(*limit_, limit) : limit; }

  Expr key_;
  Scalar count_;
  std::optional<Scalar> limit_;
};

} // namespace

void limitKeys(Graph &graph) {
  for (ValueId id : graph.liveValues()) {
    Value &value = graph[id];
    if (auto *attention = value.as<prim::Attention>();
        attention && !attention->keyLimit && attention->keys != 1)
      attention->keyLimit =
          KeyLimit(value.innerVariables()[0]).of(throughMaps(graph, attention->score, value.onCpu));
  }
}

} // namespace pumice
