#include "pumice/Symbolic/Analysis.h"

#include "Polynomial.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <unordered_map>

namespace pumice {
using namespace symbolic;

namespace {

/// Proves a uniform polynomial non-negative by replacing one atom at a time with a bound on it.
class Prover {
public:
  bool prove(Expr expr) {
    if (expr.range().lower >= 0)
      return true;
    if (expr.range().upper < 0 || --steps_ < 0)
      return false;
    Expr atom = outermostAtom(expr);
    auto [slope, rest] = splitMultiples(expr, atom);
    auto holdsAt = [&](Expr value) { return prove(slope * value + rest); };
    const std::vector<Expr> &operands = atom->operands;
    if (atom.kind() == ExprKind::Select)
      return holdsAt(operands[1]) && holdsAt(operands[2]);

    bool rises = prove(slope);
    if (!rises && !prove(-slope))
      return false;
    if (atom.kind() == ExprKind::Min || atom.kind() == ExprKind::Max) {
      if (rises == (atom.kind() == ExprKind::Max))
        return holdsAt(operands[0]) || holdsAt(operands[1]);
      return holdsAt(operands[0]) && holdsAt(operands[1]);
    }
    if (atom.kind() == ExprKind::FloorDiv && operands[1].range().lower > 0) {
      // divisor * atom lies in (dividend - divisor, dividend], and expr is a whole number.
      Expr slack = operands[1] - 1;
      if (prove(slope * (rises ? operands[0] - slack : operands[0]) + operands[1] * rest + slack))
        return true;
    }
    if (atom.kind() == ExprKind::Mod && !rises && operands[1].range().lower > 0 &&
        (holdsAt(operands[1] - 1) || (prove(operands[0]) && holdsAt(operands[0]))))
      return true;
    int64_t end = rises ? atom.range().lower : atom.range().upper;
    return end != Interval::kNoLower && end != Interval::kNoUpper && holdsAt(end);
  }

private:
  static int depthOf(Expr expr, int limit = 4) {
    int depth = 0;
    if (limit > 0)
      for (Expr operand : expr->operands)
        depth = std::max(depth, 1 + depthOf(operand, limit - 1));
    return depth;
  }

  static Expr outermostAtom(Expr expr) {
    std::vector<Expr> atoms;
    for (const Term &term : termsOf(expr))
      std::ranges::copy(atomsOf(term.monomial), std::back_inserter(atoms));
    return std::ranges::max(atoms, {}, [](Expr atom) { return depthOf(atom); });
  }

  int steps_ = 64;
};

std::optional<Expr> boundOverVariables(Expr expr, bool highest);

std::optional<Expr> boundOfSum(Expr expr, bool highest) {
  Expr total;
  for (const IndexTerm &term : splitByVariables(expr)) {
    Expr part = term.factor;
    if (term.varying != 1) {
      bool rises = provablyNonNegative(term.factor);
      std::vector<Expr> atoms = atomsOf(term.varying);
      if (!rises && !provablyNonNegative(-term.factor))
        return std::nullopt;
      for (Expr atom : atoms) {
        std::optional<Expr> end = boundOverVariables(atom, highest == rises);
        if (!end || (atoms.size() > 1 && atom.range().lower < 0))
          return std::nullopt;
        part *= *end;
      }
    }
    total += part;
  }
  return total;
}

std::optional<Expr> boundOverVariables(Expr expr, bool highest) {
  if (expr.isUniform())
    return expr;
  const std::vector<Expr> &operands = expr->operands;
  auto boundOf = [&](size_t position) { return boundOverVariables(operands[position], highest); };
  auto positiveDivisor = [&] {
    return operands[1].isUniform() && provablyNonNegative(operands[1]);
  };
  switch (expr.kind()) {
  case ExprKind::Variable:
    return highest ? operands[0] - 1 : 0;
  case ExprKind::Indirect:
    return highest ? max(operands[0] - 1, 0) : 0;
  case ExprKind::Sum:
  case ExprKind::Product:
    return boundOfSum(expr, highest);
  case ExprKind::FloorDiv:
    if (std::optional<Expr> dividend = boundOf(0); dividend && positiveDivisor())
      return floorDiv(*dividend, operands[1]);
    break;
  case ExprKind::Mod:
    if (positiveDivisor())
      return highest ? operands[1] - 1 : 0;
    break;
  case ExprKind::Min:
  case ExprKind::Max:
    if (std::optional<Expr> a = boundOf(0), b = boundOf(1); a && b)
      return Expr::apply(expr.kind(), {*a, *b});
    break;
  case ExprKind::Select:
    if (std::optional<Expr> a = boundOf(1), b = boundOf(2); a && b)
      return highest ? max(*a, *b) : min(*a, *b);
    break;
  default:
    break;
  }
  int64_t end = highest ? expr.range().upper : expr.range().lower;
  if (end == Interval::kNoLower || end == Interval::kNoUpper)
    return std::nullopt;
  return end;
}

} // namespace

std::optional<Expr> lowestOverVariables(Expr expr) { return boundOverVariables(expr, false); }
std::optional<Expr> highestOverVariables(Expr expr) { return boundOverVariables(expr, true); }

bool provablyNonNegative(Expr expr) {
  if (expr.isReal())
    return expr->realLower >= 0;
  if (expr.range().lower >= 0 || expr.range().upper < 0)
    return expr.range().lower >= 0;
  thread_local std::unordered_map<Expr, bool> known;
  if (auto found = known.find(expr); found != known.end())
    return found->second;
  bool proved = false;
  try {
    std::optional<Expr> lowest = lowestOverVariables(expr);
    proved = lowest && Prover().prove(*lowest);
  } catch (const Error &) {
    proved = false; // A bound overflowed.
  }
  return known[expr] = proved;
}

bool symbolic::provablyAtMost(Expr a, Expr b) {
  if (a == b || a.range().upper <= b.range().lower)
    return true;
  if (a.range().lower > b.range().upper)
    return false;
  try {
    return provablyNonNegative(b - a);
  } catch (const Error &) {
    return false; // The difference overflowed, as with the open end of a slice.
  }
}

Expr definedWhenEmpty(Expr bound) {
  return rewrite(bound, [](Expr part) -> std::optional<Expr> {
    bool divides = part.kind() == ExprKind::FloorDiv || part.kind() == ExprKind::Mod;
    if (!divides || provably(isLess(0, part->operands[1])) ||
        !provablyNonNegative(part->operands[1]))
      return std::nullopt;
    return Expr::apply(part.kind(), {definedWhenEmpty(part->operands[0]),
                                     max(definedWhenEmpty(part->operands[1]), 1)});
  });
}

bool provablyDivisible(Expr expr, int64_t divisor) { return mod(expr, divisor) == 0; }

double likelyCount(const std::vector<Expr> &extents) {
  double count = 1;
  for (Expr extent : extents)
    count *= static_cast<double>(std::max<int64_t>(typicalValue(extent), 1));
  return count;
}

int64_t typicalValue(Expr expr) {
  constexpr int64_t kTypicalSize = 128;
  Expr value = rewrite(expr, [&](Expr part) -> std::optional<Expr> {
    if (part.kind() != ExprKind::Symbol)
      return std::nullopt;
    Interval range = part.range();
    // A small bound suggests a batch, which is usually far from full.
    int64_t guess = range.upper <= kTypicalSize / 2 ? 2 : kTypicalSize;
    return part.isReal() ? Expr::real(1) : std::clamp(guess, range.lower, range.upper);
  });
  return value.constant().value_or(kTypicalSize);
}

std::optional<int64_t> upperBound(Expr expr) {
  if (!expr.range().hasUpper())
    return std::nullopt;
  // The terms' separate ranges overestimate a polynomial such as (a - 1) * (b - 1).
  int64_t low = std::max<int64_t>(expr.range().lower, 0), high = expr.range().upper;
  if (low >= high || !provablyAtMost(expr, high - 1))
    return high;
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (provablyAtMost(expr, middle))
      high = middle;
    else
      low = middle + 1;
  }
  return high;
}

} // namespace pumice
