// Follows constants that are far from 1, and positions, through the arithmetic that keeps them so.
#include "Analyses.h"

#include <algorithm>
#include <cmath>

namespace pumice::precision {
namespace {

/// From here on, a half is an eighth of a pixel off.
constexpr double kLargePosition = 256;
/// A product over so few terms moves coordinates. A longer one takes features.
constexpr int64_t kMostCoordinates = 8;
/// Beside a sum, a lesser factor than this is one over its number of terms.
constexpr double kLeastAveraging = 0x1p-32;

enum class Scale : uint8_t { Zero, Tiny, Ordinary, Position, Huge };

struct Traits {
  Scale scale = Scale::Ordinary;
  bool addsOutside = false;
  /// It depends on floats that the call computes or passes.
  bool varies = false;
};

Scale scaleOf(double magnitude) {
  if (magnitude == 0 || !std::isfinite(magnitude))
    return Scale::Zero;
  if (magnitude < kSmallestNormalHalf)
    return Scale::Tiny;
  return magnitude > kLargestHalf ? Scale::Huge : Scale::Ordinary;
}

Scale inverseOf(Scale scale) {
  return scale == Scale::Tiny ? Scale::Huge : scale == Scale::Huge ? Scale::Tiny : Scale::Ordinary;
}

Traits sumOf(Traits a, Traits b) {
  return {std::max(a.scale, b.scale), a.addsOutside || b.addsOutside, a.varies || b.varies};
}

Traits productOf(Traits a, Traits b) {
  auto either = [&](Scale scale) { return a.scale == scale || b.scale == scale; };
  bool scales = !a.varies || !b.varies;
  Traits result{Scale::Ordinary, scales && (a.addsOutside || b.addsOutside), a.varies || b.varies};
  if (either(Scale::Huge) != either(Scale::Tiny))
    result.scale = either(Scale::Huge) ? Scale::Huge : Scale::Tiny;
  else if ((a.scale == Scale::Position && !b.varies) || (b.scale == Scale::Position && !a.varies))
    result.scale = Scale::Position;
  return result;
}

class ExtremeFinder {
public:
  explicit ExtremeFinder(Findings &findings)
      : findings_(findings), graph_(findings.graph), traits_(graph_.values.size()) {}

  void run() {
    for (ValueId id : findings_.order) {
      if (!isFloating(graph_[id].dtype))
        continue;
      Traits traits = traits_[id] = traitsOfValue(id);
      if (traits.addsOutside)
        findings_.addsOutside.insert(id);
      if (traits.scale == Scale::Huge)
        findings_.wide.emplace(id, "it may hold numbers too large for a half");
      else if (traits.scale == Scale::Tiny)
        findings_.wide.emplace(id, "its numbers may be too small for a half");
      else if (traits.scale == Scale::Position && !findings_.constant[id])
        findings_.wide.emplace(id, "it holds positions, which need more than eleven bits");
    }
  }

private:
  Traits traitsOfValue(ValueId id) {
    const Value &value = graph_[id];
    if (findings_.constant[id]) {
      auto known = findings_.result.largest.find(id);
      double largest = known == findings_.result.largest.end() ? 1 : known->second;
      Scale scale = scaleOf(largest);
      return {scale == Scale::Ordinary && largest >= kLargePosition ? Scale::Position : scale};
    }
    if (!value.isComputed() || value.onCpu)
      return {.addsOutside = true, .varies = true};
    averages_ = std::ranges::any_of(loadsOf(value.bodies()), [&](Scalar load) {
      return graph_[load->tensor].is<prim::Reduce, prim::Scan>();
    });
    if (const auto *sum = value.as<prim::Contraction>())
      return sumOf(traitsOfProduct(id, *sum), traitsOf(sum->addend));
    if (value.is<prim::Attention, prim::Recurrence>()) {
      for (Scalar operand : matrixOperandsOf(value))
        if (Scale scale = traitsOf(operand).scale; scale == Scale::Huge || scale == Scale::Tiny)
          findings_.exact.emplace(id, "an operand may lie outside the range of a half");
      const auto *attention = value.as<prim::Attention>();
      return {attention ? asFeatures(traitsOf(attention->value).scale) : Scale::Ordinary, false,
              true};
    }
    Traits all{Scale::Zero};
    for (Scalar body : value.bodies())
      if (isFloating(body.type()))
        all = sumOf(all, traitsOf(body));
    return all;
  }

  static Scale asFeatures(Scale scale) {
    return scale == Scale::Position ? Scale::Ordinary : scale;
  }

  Traits traitsOfProduct(ValueId id, const prim::Contraction &sum) {
    Traits lhs = traitsOf(sum.lhs), rhs = traitsOf(sum.rhs);
    if (provably(isAtMost(product(sum.inner), kMostCoordinates)) &&
        (lhs.scale == Scale::Position || rhs.scale == Scale::Position)) {
      findings_.exact.emplace(id, "it moves positions, which need more than eleven bits");
      return {std::max(Scale::Position, productOf(lhs, rhs).scale), false, true};
    }
    for (auto [traits, other] : {std::pair(lhs, sum.rhs), std::pair(rhs, sum.lhs)}) {
      if (traits.scale == Scale::Huge || traits.scale == Scale::Tiny)
        findings_.exact.emplace(id, "an operand may lie outside the range of a half");
      if (traits.scale == Scale::Huge)
        findings_.amplified.emplace_back(id, other);
    }
    return {asFeatures(productOf(lhs, rhs).scale), false, true};
  }

  Traits traitsOf(Scalar body) const {
    std::unordered_map<Scalar, Traits> known;
    forEachPart(body, [&](Scalar part) {
      if (isFloating(part.type()))
        known[part] =
            traitsOfPart(part, [&](size_t position) { return known[part.operand(position)]; });
    });
    return known[body];
  }

  Traits traitsOfPart(Scalar part, const std::function<Traits(size_t)> &of) const {
    auto factor = [&](size_t position) {
      double magnitude = std::abs(part.operand(position).constant().value_or(0));
      bool counts = averages_ && magnitude > kLeastAveraging && magnitude < 1 / kLeastAveraging;
      return counts ? Traits() : of(position);
    };
    switch (part.op()) {
    case ScalarOp::Constant:
      return {scaleOf(std::abs(part.constant().value_or(0)))};
    case ScalarOp::Load:
      return traits_[part->tensor];
    case ScalarOp::Symbolic:
    case ScalarOp::Convert: {
      if (part.op() == ScalarOp::Convert && isFloating(part.operand(0).type()))
        return of(0);
      bool isLarge =
          part->variables != 0 && boundsOf(part, boundsOfType).magnitude() > kLargePosition;
      // Samples of sound are wide integers too, but no positions.
      bool isSample = part.op() == ScalarOp::Convert && part.operand(0)->stored == DType::I16;
      return {isLarge && !isSample ? Scale::Position : Scale::Ordinary};
    }
    case ScalarOp::Narrow:
    case ScalarOp::Check:
    case ScalarOp::Neg:
    case ScalarOp::Abs:
    case ScalarOp::Floor:
    case ScalarOp::Ceil:
    case ScalarOp::Round:
    case ScalarOp::Trunc:
      return of(0);
    case ScalarOp::Add:
    case ScalarOp::Sub:
    case ScalarOp::Max:
    case ScalarOp::Min:
      return sumOf(of(0), of(1));
    case ScalarOp::Select:
      return sumOf(of(1), of(2));
    case ScalarOp::Mul:
      return productOf(factor(0), factor(1));
    case ScalarOp::Div:
      return productOf(of(0), {inverseOf(factor(1).scale), false, of(1).varies});
    case ScalarOp::Sqrt:
      return {asFeatures(of(0).scale), false, of(0).varies};
    case ScalarOp::Rsqrt:
      return {inverseOf(of(0).scale), false, of(0).varies};
    default:
      return {.varies = part->operands.empty() || of(0).varies};
    }
  }

  Findings &findings_;
  const Graph &graph_;
  std::vector<Traits> traits_;
  /// Whether the value at hand loads a sum, and so may divide by a count.
  bool averages_ = false;
};

} // namespace

void findExtremes(Findings &findings) { ExtremeFinder(findings).run(); }

} // namespace pumice::precision
