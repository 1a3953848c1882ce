#include "Prover.h"

#include "program/Expressions.h"

#include <algorithm>
#include <cmath>

namespace pumice::hazards {
namespace {

using engine::list;
using Op = fb::ExprOp;

constexpr int kFuel = 400;
constexpr int kMostBoxes = 4000;

/// Splits a very wide range near its small end, since that is where sizes lie.
Wide splitPoint(Range range) {
  if (range.lower < 0 && range.upper >= 0)
    return -1;
  if (range.lower >= 0 && range.upper > 16 * (range.lower + 1))
    return std::floor(std::sqrt((range.lower + 1) * range.upper));
  return range.lower + std::floor((range.upper - range.lower) / 2);
}

} // namespace

Prover::Prover(const fb::EntryPoint &entryPoint, const fb::Plan &plan)
    : plan_(plan), expanded_(expandAll(plan)), declared_(plan.slot_count()) {
  for (const fb::Input *input : list(entryPoint.inputs()))
    for (const fb::Dimension *dimension : list(input->dimensions()))
      declared_[dimension->slot()] = {static_cast<Wide>(dimension->min()),
                                      static_cast<Wide>(dimension->max())};
}

void Prover::assume(std::vector<uint32_t> guards) {
  guards_ = std::move(guards);
  box_ = declared_;
  ranges_ = rangesIn(plan_, box_);
  narrowed_.clear();
  facts_.clear();
  for (uint32_t guard : guards_)
    collectFacts(guard);
}

void Prover::collectFacts(uint32_t condition) {
  std::set<uint32_t> pending = {condition};
  while (!pending.empty()) {
    const fb::Expression &holding = entry(pending.extract(*pending.rbegin()).value());
    bool isConjunction =
        holding.op() == Op::Mul || (holding.op() == Op::Min && ranges_[holding.a()].lower >= 0 &&
                                    ranges_[holding.b()].lower >= 0);
    if (isConjunction)
      pending.insert({holding.a(), holding.b()});
    if (holding.op() == Op::NonNegative || holding.op() == Op::IsZero)
      facts_.push_back(expanded_[holding.a()]);
    if (holding.op() == Op::IsZero)
      facts_.push_back(expanded_[holding.a()] * -1);
  }
}

bool Prover::isImpossible(std::span<const Range> ranges) const {
  return std::ranges::any_of(
      guards_, [&](uint32_t guard) { return ranges[guard].isPoint() && ranges[guard].lower == 0; });
}

Verdict Prover::decide(const Claim &claim) {
  if (proves(claim, ranges_))
    return {};
  std::set<uint32_t> slots = slotsOf(claim);
  for (uint32_t slot : slots)
    if (narrowed_.insert(slot).second)
      narrow(slot);
  return search(claim, slots);
}

std::set<uint32_t> Prover::slotsOf(const Claim &claim) const {
  std::set<uint32_t> pending;
  for (const auto &alternative : claim)
    for (const Polynomial &value : alternative)
      for (const auto &[product, coefficient] : value.terms())
        pending.insert(product.begin(), product.end());
  std::set<uint32_t> slots;
  while (!pending.empty()) {
    const fb::Expression &used = entry(pending.extract(*pending.rbegin()).value());
    const std::array operands = {used.a(), used.b(), used.c()};
    pending.insert(operands.begin(), operands.begin() + engine::operandCount(used.op()));
    if (used.op() == Op::Slot)
      slots.insert(static_cast<uint32_t>(used.bits()));
  }
  return slots;
}

void Prover::narrow(uint32_t slot) {
  auto isRuledOut = [&](Range part) {
    Box box = box_;
    box[slot] = part;
    return isImpossible(rangesIn(plan_, box));
  };
  Range &range = box_[slot];
  for (Wide step = 0x1p63L; step >= 1; step /= 2) {
    if (range.lower + step <= range.upper && isRuledOut({range.lower, range.lower + step - 1}))
      range.lower += step;
    if (range.lower + step <= range.upper && isRuledOut({range.upper - step + 1, range.upper}))
      range.upper -= step;
  }
  ranges_ = rangesIn(plan_, box_);
}

Verdict Prover::search(const Claim &claim, const std::set<uint32_t> &slots) const {
  std::vector<Box> pending = {box_};
  for (int visited = 0; !pending.empty(); ++visited) {
    if (visited == kMostBoxes)
      return {Verdict::Undecided};
    Box box = std::move(pending.back());
    pending.pop_back();
    std::vector<Range> ranges = rangesIn(plan_, box);
    if (isImpossible(ranges) || proves(claim, ranges))
      continue;

    auto widest = std::ranges::max_element(
        slots, {}, [&](uint32_t slot) { return box[slot].upper - box[slot].lower; });
    if (widest == slots.end() || box[*widest].isPoint()) {
      Verdict refutation{Verdict::Refuted};
      for (uint32_t slot : slots)
        refutation.example[slot] = static_cast<int64_t>(box[slot].lower);
      return refutation;
    }
    Wide middle = splitPoint(box[*widest]);
    pending.emplace_back(box)[*widest].lower = middle + 1;
    pending.emplace_back(box)[*widest].upper = middle;
  }
  return {};
}

bool Prover::proves(const Claim &claim, std::span<const Range> ranges) const {
  auto holdsIf = [&](const auto &isShown) {
    return std::ranges::any_of(
        claim, [&](const auto &alternative) { return std::ranges::all_of(alternative, isShown); });
  };
  auto byRanges = [&](const Polynomial &value) { return value.rangeGiven(ranges).lower >= 0; };
  auto byAlgebra = [&](const Polynomial &value) {
    int fuel = kFuel;
    return isNonNegative(value, ranges, fuel);
  };
  return holdsIf(byRanges) || holdsIf(byAlgebra);
}

bool Prover::isNonNegative(const Polynomial &value, std::span<const Range> ranges,
                           int &fuel) const {
  Range range = value.rangeGiven(ranges);
  if (range.lower >= 0 || range.upper < 0 || --fuel < 0)
    return range.lower >= 0;

  // Subtracts the multiple of a fact that cancels a term.
  for (const Polynomial &fact : facts_)
    for (const auto &[product, coefficient] : fact.terms())
      if (auto term = value.terms().find(product);
          !product.empty() && term != value.terms().end() && term->second * coefficient > 0 &&
          (value * std::abs(coefficient) - fact * std::abs(term->second))
                  .rangeGiven(ranges)
                  .lower >= 0)
        return true;

  // Operands come before their users, so this opens the outermost atoms first.
  std::set<uint32_t, std::greater<>> atoms;
  for (const auto &[product, coefficient] : value.terms())
    atoms.insert(product.begin(), product.end());
  return std::ranges::any_of(atoms, [&](uint32_t atom) {
    return fuel > 0 && isNonNegativeWithout(atom, value, ranges, fuel);
  });
}

bool Prover::isNonNegativeWithout(uint32_t atom, const Polynomial &value,
                                  std::span<const Range> ranges, int &fuel) const {
  auto [factor, rest] = value.dividedBy(atom);
  Range slope = factor.rangeGiven(ranges);
  auto holdsAt = [&](const Polynomial &replacement) {
    return isNonNegative(factor * replacement + rest, ranges, fuel);
  };
  const fb::Expression &opened = entry(atom);
  switch (opened.op()) {
  case Op::Min:
  case Op::Max:
    // If choosing can only help, one side is enough.
    if (opened.op() == Op::Max ? slope.lower >= 0 : slope.upper <= 0)
      return holdsAt(expanded_[opened.a()]) || holdsAt(expanded_[opened.b()]);
    return holdsAt(expanded_[opened.a()]) && holdsAt(expanded_[opened.b()]);
  case Op::Select:
    return holdsAt(expanded_[opened.b()]) && holdsAt(expanded_[opened.c()]);
  case Op::FloorDiv: {
    Range divisor = ranges[opened.b()];
    if (!divisor.isPoint() || divisor.lower <= 0 || (slope.lower < 0 && slope.upper > 0))
      return false;
    // divisor * atom is the dividend less a remainder, taken at its worst. The value is an
    // integer, so it is enough that divisor * value exceeds -divisor.
    Wide remainder = slope.lower >= 0 ? divisor.lower - 1 : 0;
    return isNonNegative(factor * (expanded_[opened.a()] - remainder) + rest * divisor.lower +
                             (divisor.lower - 1),
                         ranges, fuel);
  }
  default:
    return false;
  }
}

} // namespace pumice::hazards
