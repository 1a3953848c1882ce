#include "Ranges.h"

#include "program/Expressions.h"

#include <algorithm>
#include <cmath>

namespace pumice::hazards {
namespace {

using Op = fb::ExprOp;

Range spanning(std::initializer_list<Wide> values) { return {std::min(values), std::max(values)}; }

Range truth(bool always, bool never) { return {always ? 1.0L : 0.0L, never ? 0.0L : 1.0L}; }

Range quotient(Range a, Range b) {
  if (!b.excludes(0))
    return {};
  auto divide = [](Wide x, Wide y) { return std::floor(x / y); };
  return spanning({divide(a.lower, b.lower), divide(a.lower, b.upper), divide(a.upper, b.lower),
                   divide(a.upper, b.upper)});
}

Range modulus(Range a, Range b) {
  if (Range whole = quotient(a, b); b.isPoint() && whole.isPoint())
    return a + Range{-1, -1} * whole * b;
  return {std::min<Wide>(b.lower + 1, 0), std::max<Wide>(b.upper - 1, 0)};
}

Range rangeOf(Op op, Range a, Range b, Range c) {
  switch (op) {
  case Op::Add:
    return a + b;
  case Op::Mul:
    return a * b;
  case Op::FloorDiv:
    return quotient(a, b);
  case Op::Mod:
    return modulus(a, b);
  case Op::Min:
    return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
  case Op::Max:
    return {std::max(a.lower, b.lower), std::max(a.upper, b.upper)};
  case Op::NonNegative:
    return truth(a.lower >= 0, a.upper < 0);
  case Op::IsZero:
    return truth(a.isPoint() && a.lower == 0, a.excludes(0));
  case Op::RealLess:
  case Op::RealEqual:
    return truth(false, false);
  case Op::Select:
    if (a.excludes(0))
      return b;
    return a.isPoint() ? c : spanning({b.lower, b.upper, c.lower, c.upper});
  default:
    return {};
  }
}

} // namespace

Range operator+(Range a, Range b) { return {a.lower + b.lower, a.upper + b.upper}; }

Range operator*(Range a, Range b) {
  return spanning({a.lower * b.lower, a.lower * b.upper, a.upper * b.lower, a.upper * b.upper});
}

std::vector<Range> rangesIn(const fb::Plan &plan, const Box &box) {
  // Where all of an expression's slots are points, the runtime's own value is exact.
  engine::Expressions exact(plan);
  for (uint32_t slot = 0; slot < box.size(); ++slot)
    if (box[slot].isPoint())
      exact.setSlot(slot, static_cast<int64_t>(box[slot].lower));
  exact.update();

  std::vector<Range> ranges;
  for (const fb::Expression *entry : engine::list(plan.expressions())) {
    auto operand = [&](uint32_t index) { return index < ranges.size() ? ranges[index] : Range(); };
    Range range;
    if (engine::Number value = exact.valueOf(static_cast<uint32_t>(ranges.size())))
      range = {static_cast<Wide>(*value), static_cast<Wide>(*value)};
    else if (entry->op() == Op::Slot)
      range = box[static_cast<size_t>(entry->bits())];
    else
      range = rangeOf(entry->op(), operand(entry->a()), operand(entry->b()), operand(entry->c()));
    // A call in which a value overflows is refused.
    constexpr Range kAny;
    ranges.push_back({std::clamp(range.lower, kAny.lower, kAny.upper),
                      std::clamp(range.upper, kAny.lower, kAny.upper)});
  }
  return ranges;
}

} // namespace pumice::hazards
