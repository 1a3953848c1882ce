#include "pumice/IR/Levels.h"

#include "pumice/IR/Rewrite.h"

#include <algorithm>

namespace pumice {
namespace {

/// Sums of larger integers could lose what their offset cancels.
bool isLevel(Scalar scalar) {
  if (scalar.op() != ScalarOp::Convert || scalar.operand(0).type() != DType::I32)
    return false;
  std::vector<Scalar> loads = loadsOf(scalar);
  return !loads.empty() &&
         std::ranges::all_of(loads, [](Scalar load) { return byteSize(load->stored) == 1; });
}

/// Tries the operands of `scalar` in both orders, if it applies `op`.
template <class Match>
std::optional<ScaledLevel> matchEither(Scalar scalar, ScalarOp op, Match match) {
  if (scalar.op() != op || scalar.type() != DType::F32)
    return std::nullopt;
  std::optional<ScaledLevel> found = match(scalar.operand(0), scalar.operand(1));
  return found ? found : match(scalar.operand(1), scalar.operand(0));
}

std::optional<ScaledLevel> scaled(Scalar factor, Scalar product, std::optional<Scalar> offset) {
  return matchEither(product, ScalarOp::Mul, [&](Scalar level, Scalar scale) {
    return isLevel(level) && scale.op() == ScalarOp::Load
               ? std::optional(ScaledLevel{factor, level, scale, offset})
               : std::nullopt;
  });
}

} // namespace

std::optional<ScaledLevel> asScaledLevel(Scalar term) {
  return matchEither(term, ScalarOp::Mul, [](Scalar factor, Scalar weight) {
    // A weight need not be rounded on its way into a sum.
    weight = weight.op() == ScalarOp::Narrow ? weight.operand(0) : weight;
    if (weight.op() != ScalarOp::Add)
      return scaled(factor, weight, std::nullopt);
    return matchEither(weight, ScalarOp::Add, [&](Scalar product, Scalar offset) {
      return offset.op() == ScalarOp::Load ? scaled(factor, product, offset) : std::nullopt;
    });
  });
}

} // namespace pumice
