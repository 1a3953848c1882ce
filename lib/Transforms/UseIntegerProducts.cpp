#include "pumice/IR/Edit.h"
#include "pumice/Transforms/Passes.h"

#include <cmath>
#include <utility>

namespace pumice {
namespace {

constexpr int kByteRange = 128;
/// So many products of two bytes always fit an i32.
constexpr int64_t kMostTerms = INT32_MAX / (kByteRange * kByteRange);

/// An operand that is (level - zero) * scale, where only the level varies along the sum.
struct QuantizedOperand {
  /// An i8.
  Scalar level;
  Scalar zero;
  Scalar scale;
};

std::optional<QuantizedOperand> asQuantized(const Graph &graph, Scalar body, size_t outerRank) {
  if (body.op() == ScalarOp::Load && graph[body->tensor].is<prim::Map>())
    body = inlinedLoad(graph, body);
  Scalar isInside = Scalar::boolean(true);
  if (body.op() == ScalarOp::Select && body.operand(2).constant() == 0) {
    isInside = body.operand(0);
    body = body.operand(1);
  }
  auto peel = [&](ScalarOp op, double otherwise) {
    if (body.op() != op || body.operand(1)->variables >> outerRank != 0)
      return Scalar::real(otherwise, DType::F32);
    return std::exchange(body, body.operand(0)).operand(1);
  };
  Scalar scale = peel(ScalarOp::Mul, 1);
  Scalar zero = peel(ScalarOp::Sub, 0);
  if (body.op() != ScalarOp::Convert || body.type() != DType::F32)
    return std::nullopt;
  Scalar level = body.operand(0);
  if (level.op() != ScalarOp::Load || (level->stored != DType::I8 && level->stored != DType::U8))
    return std::nullopt;
  if (level->stored == DType::U8) {
    level = level - kByteRange;
    zero = zero.constant() ? Scalar::real(zero.constant().value_or(0) - kByteRange, DType::F32)
                           : zero - kByteRange;
  }
  if (isInside != Scalar::boolean(true)) {
    // Padding is the level that stands for zero.
    double padding = zero.constant().value_or(NAN);
    if (padding != std::floor(padding) || padding < -kByteRange || padding >= kByteRange)
      return std::nullopt;
    level = select(isInside, level, padding);
  }
  return QuantizedOperand{cast(level, DType::I8), zero, scale};
}

/// The sum of each result's weights, as a constant with only the axes that the weights use.
Scalar summedLevels(Graph &graph, const Value &product, Scalar level) {
  Value sums = product;
  sums.primitive = prim::Reduce{Combine::Sum, product.inner(), level};
  Index at = product.outerVariables();
  for (unsigned axis = 0; axis < at.size(); ++axis)
    if (!level.uses(axis)) {
      sums.shape[axis] = 1;
      at[axis] = 0;
    }
  return graph.load(graph.add(std::move(sums)), at);
}

} // namespace

void useIntegerProducts(Graph &graph) {
  std::vector<bool> constant = graph.constantValues();
  for (ValueId id : graph.liveValues()) {
    Value sums = graph[id];
    if (!sums.is<prim::Contraction>() || constant[id] ||
        product(sums.inner()).constant().value_or(INT64_MAX) > kMostTerms)
      continue;
    auto &sum = sums.get<prim::Contraction>();
    std::optional<QuantizedOperand> lhs = asQuantized(graph, sum.lhs, sums.rank());
    std::optional<QuantizedOperand> rhs = asQuantized(graph, sum.rhs, sums.rank());
    if (!lhs || !rhs || rhs->zero.constant() != 0)
      continue;

    Value result = sums;
    sums.dtype = DType::F32;
    sums.keepsPrecision = true;
    sum = {sum.inner, cast(lhs->level, DType::F32), cast(rhs->level, DType::F32),
           Scalar::real(0, DType::F32)};
    Scalar total = graph.load(graph.add(sums), sums.outerVariables());
    if (lhs->zero.constant() != 0)
      total = total - lhs->zero * summedLevels(graph, sums, sum.rhs);
    Scalar element = total * (lhs->scale * rhs->scale) + result.get<prim::Contraction>().addend;
    graph[id] = mapLike(result, result.dtype, result.shape, cast(element, result.dtype));
  }
}

} // namespace pumice
