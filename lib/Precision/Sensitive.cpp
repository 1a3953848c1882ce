// Walks back from each logarithm, root, divisor, index, comparison and softmax to the tensors that
// feed it, for as long as an error in their last bits would pass through unshrunk.
#include "Analyses.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace pumice::precision {
namespace {

enum class Use : uint8_t { Logarithm, Divisor, Coordinate, Logit, Score, Compared };

struct Need {
  Use use;
  /// The products on the way back that must still be computed in float32.
  int products;
  auto operator<=>(const Need &) const = default;
};

/// A logarithm sees the rounding of a signal through its transform and then a bank of filters.
constexpr Need kOfLogarithm{Use::Logarithm, 2};
constexpr Need kOfDivisor{Use::Divisor, 1};
constexpr Need kOfCoordinate{Use::Coordinate, 1};
constexpr Need kOfLogit{Use::Logit, 0};
constexpr Need kOfScore{Use::Score, 0};
constexpr Need kOfCompared{Use::Compared, 0};
constexpr int64_t kMostMovedCoordinates = 8;

std::string reasonFor(Use use) {
  switch (use) {
  case Use::Logarithm:
    return "its small values reach a logarithm";
  case Use::Divisor:
    return "its small values reach a root, a divisor or a large factor";
  case Use::Coordinate:
    return "it becomes a position or a phase, which needs more than eleven bits";
  case Use::Score:
    return "a softmax takes its differences, which may be far smaller than it";
  case Use::Compared:
    return "it is compared with a value that is not rounded, of which it may be a copy";
  case Use::Logit:
    break;
  }
  return "an input is added into it, which may be a mask of finfo.min";
}

/// Whether a constant beside the other operand hides what a half would flush to zero.
bool hasFloor(Scalar part) {
  return std::ranges::any_of(part->operands, [&](Scalar operand) {
    double constant = operand.constant().value_or(0);
    return (part.op() == ScalarOp::Max ? constant : std::abs(constant)) >= kSmallestNormalHalf;
  });
}

/// The operands of `part` whose errors reach the use.
std::span<const Scalar> operandsThatMatter(Scalar part, Use use) {
  std::span<const Scalar> all = part->operands;
  std::span<const Scalar> none;
  if (use == Use::Compared)
    return part.op() == ScalarOp::Select ? all : none;
  bool isSmall = use == Use::Logarithm || use == Use::Divisor;
  switch (part.op()) {
  case ScalarOp::Add:
  case ScalarOp::Sub:
  case ScalarOp::Max:
    return isSmall && hasFloor(part) ? none : all;
  case ScalarOp::Mul:
    if (use == Use::Logit || use == Use::Score)
      return all[0]->variables == 0 || all[1]->variables == 0 ? all : none;
    // An amplitude has twice the range of its energy.
    return use == Use::Divisor && all[0] == all[1] ? none : all;
  case ScalarOp::Abs:
  case ScalarOp::Pow:
  case ScalarOp::Sqrt:
    return use == Use::Logarithm || use == Use::Coordinate ? all.first(1) : none;
  case ScalarOp::Min:
  case ScalarOp::Neg:
  case ScalarOp::Narrow:
  case ScalarOp::Convert:
  case ScalarOp::Select:
    return all;
  case ScalarOp::Div:
  case ScalarOp::Rem:
  case ScalarOp::Check:
    return all.first(1);
  default:
    return none;
  }
}

class SensitivityFinder {
public:
  explicit SensitivityFinder(Findings &findings)
      : findings_(findings), graph_(findings.graph), needs_(graph_.values.size()) {}

  void run() {
    for (auto [product, operand] : findings_.amplified)
      walk(operand, {Use::Divisor, 1});
    for (ValueId id : std::views::reverse(findings_.order)) {
      if (findings_.constant[id] && graph_[id].dtype == DType::F32)
        keepConstant(id);
      if (findings_.constant[id] || !graph_[id].isComputed())
        continue;
      findUses(graph_[id]);
      for (Need need : needs_[id])
        passOn(id, need);
    }
  }

private:
  /// A table of coordinates is a weight like any other to the product that moves it.
  void keepConstant(ValueId id) {
    for (Need need : needs_[id])
      if (need.use == Use::Logarithm || need.use == Use::Divisor || need.use == Use::Coordinate)
        findings_.wide.emplace(id, reasonFor(need.use));
  }

  void findUses(const Value &value) {
    if (const auto *attention = value.as<prim::Attention>())
      walk(attention->score, kOfLogit);
    forEachPart(value.bodies(), [&](Scalar part) {
      switch (part.op()) {
      case ScalarOp::Log:
        return walk(part.operand(0), kOfLogarithm);
      case ScalarOp::Pow:
        if (part.operand(1).constant().value_or(0) >= 1)
          return;
        [[fallthrough]];
      case ScalarOp::Sqrt:
      case ScalarOp::Rsqrt:
        return walk(part.operand(0), kOfDivisor);
      case ScalarOp::Div:
        return walk(part.operand(1), kOfDivisor);
      case ScalarOp::Convert:
        if (!isInteger(part.type()))
          return;
        [[fallthrough]];
      case ScalarOp::Floor:
      case ScalarOp::Ceil:
      case ScalarOp::Round:
      case ScalarOp::Trunc:
      case ScalarOp::Sin:
      case ScalarOp::Cos:
      case ScalarOp::Tan:
        return walk(part.operand(0), kOfCoordinate);
      case ScalarOp::Equal:
      case ScalarOp::Less:
      case ScalarOp::AtMost:
        for (size_t side : {0, 1})
          if (Scalar other = part.operand(1 - side);
              other.op() != ScalarOp::Load && !loadsOf(other).empty())
            walk(part.operand(side), kOfCompared);
        return;
      case ScalarOp::Exp:
        return walk(part.operand(0), kOfLogit);
      default:
        return;
      }
    });
  }

  void walk(Scalar part, Need need) {
    if (!isFloating(part.type()) || !walked_[part].insert(need).second)
      return;
    if (part.op() == ScalarOp::Load)
      needs_[part->tensor].insert(need);
    for (Scalar operand : operandsThatMatter(part, need.use))
      walk(operand, need);
  }

  void passOn(ValueId id, Need need) {
    const Value &value = graph_[id];
    // Only a softmax or its like takes the exponential of a difference from a largest value.
    if (const auto *reduce = value.as<prim::Reduce>();
        need.use == Use::Logit && reduce && reduce->combine == Combine::Max)
      walk(reduce->term, kOfScore);
    if (need.use == Use::Logit && !findings_.addsOutside.contains(id))
      return;
    findings_.wide.emplace(id, reasonFor(need.use));
    const auto *sum = value.as<prim::Contraction>();
    if (!sum) {
      if (!value.is<prim::Attention, prim::Recurrence>())
        for (Scalar body : value.bodies())
          walk(body, need);
      return;
    }
    walk(sum->addend, need);
    bool takesFeatures = !provably(isAtMost(product(sum->inner), kMostMovedCoordinates));
    if (need.products == 0 || (need.use == Use::Coordinate && takesFeatures))
      return;
    findings_.exact.emplace(id, reasonFor(need.use));
    --need.products;
    walk(sum->lhs, need);
    walk(sum->rhs, need);
  }

  Findings &findings_;
  const Graph &graph_;
  std::vector<std::set<Need>> needs_;
  std::unordered_map<Scalar, std::set<Need>> walked_;
};

} // namespace

void findSensitive(Findings &findings) { SensitivityFinder(findings).run(); }

} // namespace pumice::precision
