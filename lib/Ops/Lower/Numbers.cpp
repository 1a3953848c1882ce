#include "Lower/Numbers.h"

#include "pumice/Import/NumberOps.h"

#include <algorithm>

namespace pumice::ops {
namespace {

bool isSizeOfInput(Expr symbol, const Model &model) {
  return std::ranges::any_of(model.inputs, [&](const ModelPort &input) {
    const auto *ref = input.value.as<ValueRef>();
    return ref && std::ranges::count(model[*ref].shape, symbol) != 0;
  });
}

bool mayOverflow(Expr number, const Model &model) {
  // No memory holds a tensor with a longer axis.
  constexpr int64_t kLongestAxis = int64_t{1} << 40;
  Expr bounded = rewrite(number, [&](Expr part) -> std::optional<Expr> {
    if (part.kind() != ExprKind::Symbol || part.range().upper <= kLongestAxis ||
        part.range().lower >= kLongestAxis || !isSizeOfInput(part, model))
      return std::nullopt;
    return Expr::symbol(part->name, {part.range().lower, kLongestAxis});
  });
  bool may = false;
  forEachPart(bounded, [&](Expr part) {
    ExprKind kind = part.kind();
    bool onlyChooses = kind == ExprKind::Min || kind == ExprKind::Max || kind == ExprKind::Select;
    may |= !part.isReal() && !part->operands.empty() && !onlyChooses &&
           (part.range().lower == Interval::kNoLower || !part.range().hasUpper());
  });
  return may;
}

} // namespace

Number applyToNumbers(Builder &b, std::string_view op, const std::vector<Argument> &passed) {
  std::vector<ModelNumber> operands;
  for (const Argument &argument : passed) {
    // `round` takes None for its digits.
    if (argument.kind == Argument::Kind::None && !operands.empty())
      continue;
    require(argument.kind == Argument::Kind::Number, "it is defined only for Python numbers");
    PortKind kind = argument.number.value.isReal() ? PortKind::Real : PortKind::Integer;
    operands.push_back({argument.number.value, argument.number.isBool ? PortKind::Boolean : kind});
  }
  Guard domain = domainOf(op, operands);
  b.guard(domain.condition, domain.message);
  ModelNumber result = applyNumberOp(op, operands);
  return {result.value, result.kind == PortKind::Boolean};
}

void guardAgainstOverflow(Builder &b, const Model &model, const std::vector<Argument> &passed,
                          const Results &results) {
  for (const Argument &argument : passed) {
    guardAgainstOverflow(b, model, argument.items, results);
    Expr number = argument.number.value;
    // The runtime checks the size of each tensor anyway.
    auto hasAsSize = [&](const Tensor &result) {
      return std::ranges::count(result.shape(), number);
    };
    if (number->operands.empty() || std::ranges::any_of(results.tensors, hasAsSize) ||
        !mayOverflow(number, model))
      continue;
    // A guard fails if it has no value, and this one holds whenever it has, even for a NaN.
    Expr real = toReal(number);
    b.guard(negation(isLess(real, real)),
            concat("the integers in ", number, " must fit in 64 bits"));
  }
}

void StandIns::note(Expr recorded, Expr actual) {
  if (recorded.kind() == ExprKind::Symbol && recorded->hasDataSymbol)
    actual_.try_emplace(recorded, actual);
}

Expr StandIns::resolve(Expr recorded) const {
  if (!recorded->hasDataSymbol)
    return recorded;
  return rewrite(recorded, [&](Expr part) -> std::optional<Expr> {
    if (part.kind() != ExprKind::Symbol || !part->hasDataSymbol)
      return std::nullopt;
    auto found = actual_.find(part);
    require(found != actual_.end(), "which tensors share memory depends on data in a way that the "
                                    "archive does not record; clone the view before writing");
    return found->second;
  });
}

} // namespace pumice::ops
