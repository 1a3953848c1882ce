#include "WordRanges.h"

#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::codegen {
namespace {

constexpr int64_t kPracticalSize = int64_t{1} << 28;
/// Constant terms are rounded up to this, so that neighbouring lanes share one guard.
constexpr int64_t kGuardSlack = int64_t{1} << 16;

/// A symbol that the probe lacks is no size, but such as a position in a cache.
bool staysWithin(Expr expr, const std::unordered_map<Expr, int64_t> &probe, int64_t limit) {
  auto valueOf = [&](Expr part) -> std::optional<Expr> {
    if (part.kind() != ExprKind::Symbol || part.isReal())
      return std::nullopt;
    auto found = probe.find(part);
    return std::clamp(found != probe.end() ? found->second : kPracticalSize, part.range().lower,
                      part.range().upper);
  };
  try {
    return rewrite(expr, valueOf).range().upper <= limit;
  } catch (const Error &) {
    return false; // It passes 64 bits.
  }
}

bool dividesBySymbol(Expr size) {
  bool divides = false;
  forEachPart(size, [&](Expr part) {
    divides |= part.kind() == ExprKind::FloorDiv && !part->operands[1].constant();
  });
  return divides;
}

Expr withSlack(Expr bound) {
  int64_t constant = bound.kind() == ExprKind::Sum ? bound->number : 0;
  return bound - constant + roundUp(std::max<int64_t>(constant, 1), kGuardSlack);
}

} // namespace

bool WordRanges::fits(Expr expr) {
  if (expr.range().fitsInt32())
    return true;
  auto [entry, isNew] = known_.try_emplace(expr);
  if (isNew)
    entry->second = decide(expr);
  return entry->second;
}

bool WordRanges::decide(Expr expr) {
  std::optional<Expr> lowest = lowestOverVariables(expr), highest = highestOverVariables(expr);
  if (!lowest || !highest)
    return false;
  std::vector<Expr> magnitudes;
  if (expr.range().lower < INT32_MIN && lowest->range().lower < INT32_MIN)
    magnitudes.push_back(withSlack(-*lowest));
  if (expr.range().upper > INT32_MAX && highest->range().upper > INT32_MAX)
    magnitudes.push_back(withSlack(*highest));
  if (probes_.empty())
    probes_ = largestPracticalSizes();
  for (Expr magnitude : magnitudes)
    for (const Probe &probe : probes_)
      if (!staysWithin(magnitude, probe, INT32_MAX))
        return false;
  for (Expr magnitude : magnitudes)
    guarded_ = max(guarded_, definedWhenEmpty(magnitude));
  return true;
}

/// All symbols grow together, and then each alone. A quotient is largest where its divisor is
/// small.
std::vector<WordRanges::Probe> WordRanges::largestPracticalSizes() const {
  Probe smallest;
  std::vector<std::vector<Expr>> growing(1);
  for (Expr size : sizes_) {
    for (Expr symbol : symbolsOf(size)) {
      if (smallest.emplace(symbol, 1).second) {
        growing[0].push_back(symbol);
        growing.push_back({symbol});
      }
    }
  }
  std::vector<Probe> probes;
  bool mayShrink = std::ranges::any_of(sizes_, dividesBySymbol);
  for (const std::vector<Expr> &symbols : growing) {
    Probe probe = smallest;
    auto isPractical = [&](int64_t value) {
      for (Expr symbol : symbols)
        probe[symbol] = value;
      return std::ranges::all_of(
          sizes_, [&](Expr size) { return staysWithin(size, probe, kPracticalSize); });
    };
    int64_t value = kPracticalSize;
    while (value > 0 && !isPractical(value))
      value /= 2;
    probes.push_back(probe);
    while (mayShrink && (value /= 2) > 0)
      if (isPractical(value))
        probes.push_back(probe);
  }
  return probes;
}

} // namespace pumice::codegen
