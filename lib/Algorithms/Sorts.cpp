// A workgroup sorts a run that fits its shared memory. Longer rows are merged from such runs, or,
// where few positions are kept, narrowed to the best of each run until one run is left. Sifting
// first drops the groups of keys that cannot hold any of the best.
#include "Families.h"

#include "pumice/IR/Ordering.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace pumice::algorithms {
namespace {

constexpr int64_t kLongestRun = 4096;
/// The most runs that one pass merges, at the feared length.
constexpr std::array<int64_t, 2> kWays = {4, 16};
/// A run must shed at least this share of its keys for narrowing to pay.
constexpr int64_t kLeastNarrowing = 4;
/// Stages of a sorting network, or steps of a search, that take as long as a wait on memory.
constexpr double kStagesPerWait = 4;

/// Rows of integer keys along the last axis, each with the position that it started at.
struct KeyRows {
  Shape rows;
  Expr length;
  /// Any index may be passed to these.
  Builder::Body key;
  Builder::Body origin;

  Shape shape() const { return joined(rows, {length}); }
};

Scalar largestKey(DType type) { return identityOf(Combine::Min, type); }

/// Keys past the end are the largest, and so stay last in a stable sort.
Scalar paddedKey(const KeyRows &keys, const Index &row, Expr position) {
  Expr inside = isLess(position, keys.length);
  Scalar key = checkedOnlyIf(keys.key(joined(row, {position})), inside);
  return select(holds(inside), key, largestKey(key.type()));
}

Scalar ownPosition(const Index &at) { return Scalar::of(at.back(), DType::I32); }

KeyRows keysOf(const Value &whole) {
  const auto &sort = whole.get<prim::Sort>();
  return {erased(whole.shape, sort.axis), sort.length,
          [sort](const Index &at) {
            Index place = inserted(erased(at, at.size() - 1), sort.axis, at.back());
            return sortingKey(substitute(sort.key, place), sort.descending);
          },
          ownPosition};
}

/// The keys in the order that `source` gives, which is a position among `keys` for each new one.
KeyRows reordered(Builder &b, const KeyRows &keys, Expr length, const Builder::Body &source) {
  auto gathered = [&](const Builder::Body &field, bool isKey) {
    Shape shape = joined(keys.rows, {length});
    return b.map(shape, field(variablesFor(keys.shape())).type(), [&](const Index &at) {
      Scalar position = source(at);
      Scalar found = field(replaced(at, keys.rows.size(), indirectIndex(position, keys.length)));
      Scalar isReal = isLess(position, Scalar::of(keys.length, DType::I32));
      return isKey ? select(isReal, found, largestKey(found.type())) : found;
    });
  };
  return {keys.rows, length, gathered(keys.key, true), gathered(keys.origin, false)};
}

/// Sorts each run of `run` keys, and keeps its first `kept`, up to a total of `length`.
KeyRows sortRuns(Builder &b, const KeyRows &keys, Expr run, Expr kept, Expr length) {
  size_t axis = keys.rows.size();
  Expr divisor = max(run, 1), keptDivisor = max(kept, 1);
  Tensor order = b.sort(
      joined(keys.rows, {ceilDiv(keys.length, divisor), run}), axis + 1, false,
      [&](const Index &at) {
        return paddedKey(keys, axesOf(at, 0, axis), at[axis] * run + at.back());
      },
      kept);
  return reordered(b, keys, length, [&](const Index &at) {
    Expr number = floorDiv(at.back(), keptDivisor);
    return order(joined(replaced(at, axis, number), {mod(at.back(), keptDivisor)})) +
           Scalar::of(number * run, DType::I32);
  });
}

/// Each key counts those before it in the `ways` sorted runs of its group, and so finds its place.
KeyRows mergeRuns(Builder &b, const KeyRows &keys, Expr run, Expr ways) {
  size_t axis = keys.rows.size();
  Tensor ranks = b.reduce(
      Combine::Sum, keys.shape(), DType::I32, {ways}, [&](const Index &at, const Index &way) {
        Expr own = floorDiv(at.back(), run), other = own - mod(own, ways) + way[0];
        Scalar key = keys.key(at);
        // Capped, since a run past the end may lie past 32 bits.
        Scalar start = Scalar::of(min(other * run, keys.length), DType::I32);
        Scalar count =
            min(Scalar::of(keys.length, DType::I32) - start, Scalar::of(run, DType::I32));
        Scalar winsTies = holds(isLess(other, own));
        Scalar before = Scalar::integer(0, DType::I32);
        for (int step = halvingsOf(run); step-- > 0;) {
          Scalar next = before + (int64_t{1} << step);
          Scalar met = keys.key(replaced(at, axis, indirectIndex(start + next - 1, keys.length)));
          Scalar precedes = isLess(met, key) | (winsTies & isEqual(met, key));
          before = select(isAtMost(next, count) & precedes, next, before);
        }
        return select(holds(isEqual(other, own)), Scalar::of(mod(at.back(), run), DType::I32),
                      before);
      });
  Tensor sources = b.scatter(
      Combine::Replace, keys.shape(), DType::I32,
      [](const Index &) { return Scalar::integer(0, DType::I32); }, keys.shape(),
      [&](const Index &at) {
        Expr own = floorDiv(at.back(), run);
        Scalar place = ranks(at) + Scalar::of((own - mod(own, ways)) * run, DType::I32);
        return Builder::Update{replaced(at, axis, indirectIndex(place, keys.length)),
                               Scalar::of(at.back(), DType::I32)};
      });
  b.graph()[sources.id()].get<prim::Scatter>().isDistinct = true;
  return reordered(b, keys, keys.length, sources);
}

/// The least whole number whose power `passes` reaches `runs`.
Expr waysFor(Expr runs, int64_t passes) {
  if (passes == 1)
    return max(runs, 1);
  // The nudge keeps an exact root from rounding down.
  Expr root = Expr::apply(
      ExprKind::RealPow, {toReal(max(runs, 1) - 1), Expr::real(1.0 / static_cast<double>(passes))});
  int64_t most = upperBound(runs).value_or(INT32_MAX);
  auto largest = static_cast<int64_t>(std::pow(most, 1.0 / static_cast<double>(passes))) + 2;
  return max(min(Expr::apply(ExprKind::Floor, {root + Expr::real(1e-6)}) + 1, largest), 1);
}

KeyRows sortByMerging(Builder &b, KeyRows keys, int64_t first, int64_t passes) {
  keys = sortRuns(b, keys, first, first, keys.length);
  Expr run = first;
  for (int64_t left = passes; left > 0; --left) {
    Expr ways = waysFor(ceilDiv(keys.length, run), left);
    keys = mergeRuns(b, keys, run, ways);
    run = max(min(run * ways, min(keys.length, INT32_MAX)), 1);
  }
  return keys;
}

KeyRows sortByNarrowing(Builder &b, KeyRows keys, int64_t run, int64_t kept) {
  for (int64_t most = std::min<int64_t>(upperBound(keys.length).value_or(INT32_MAX), INT32_MAX);
       most > run; most = (most + run - 1) / run * kept)
    keys = sortRuns(b, keys, run, kept, ceilDiv(keys.length, run) * kept);
  Expr last = min(keys.length, run);
  return sortRuns(b, keys, last, kept, kept);
}

/// The first `kept` keys lie in the `kept` groups whose own first keys come first.
KeyRows sift(Builder &b, const KeyRows &keys, int64_t run, int64_t kept, int64_t group) {
  size_t axis = keys.rows.size();
  KeyRows firsts{keys.rows, ceilDiv(keys.length, group), {}, ownPosition};
  firsts.key =
      b.reduce(Combine::Min, firsts.shape(), keys.key(variablesFor(keys.shape())).type(), {group},
               [&](const Index &at, const Index &member) {
                 return paddedKey(keys, axesOf(at, 0, axis), at.back() * group + member[0]);
               });
  // The groups go back into their first order, so that equal keys keep theirs.
  KeyRows chosen{keys.rows, kept, sortByNarrowing(b, firsts, run, kept).origin, ownPosition};
  Builder::Body groups = sortRuns(b, chosen, kept, kept, kept).key;
  return reordered(b, keys, kept * group, [&](const Index &at) {
    return groups(replaced(at, axis, floorDiv(at.back(), group))) * group +
           Scalar::of(mod(at.back(), group), DType::I32);
  });
}

Tensor positionsOf(Builder &b, const Value &whole, const KeyRows &sorted) {
  unsigned axis = whole.get<prim::Sort>().axis;
  return b.map(whole.shape, DType::I32, [&](const Index &at) {
    return sorted.origin(joined(erased(at, axis), {at[axis]}));
  });
}

} // namespace

Offers offersFor(const Job &job, const prim::Sort &sort) {
  const Value &whole = job.value;
  int64_t entryBytes = byteSize(sortingKey(sort.key, false).type()) + 4;
  auto capacity = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
      std::clamp<int64_t>(job.target.maxComputeSharedMemorySize / entryBytes, 8, kLongestRun))));
  int64_t longest = upperBound(sort.length).value_or(INT64_MAX), feared = fearedLength(sort.length);
  // A kernel writes whole vectors of positions, so it needs an axis of them.
  int64_t kept = std::max<int64_t>(upperBound(whole.shape[sort.axis]).value_or(INT32_MAX), 2);
  double rows = likelyCount(erased(whole.shape, sort.axis)), length = static_cast<double>(feared);
  auto sorting = [&](double keys, int64_t run) {
    double levels = std::ceil(std::log2(std::max<int64_t>(run, 2)));
    double stages = levels * (levels + 1) / 2 * std::max(static_cast<double>(run) / 512, 1.0);
    return job.waiting(rows * std::ceil(keys / static_cast<double>(run)),
                       2 + stages / kStagesPerWait);
  };
  auto narrowing = [&](int64_t most, int64_t run) {
    int64_t last = std::min(most, run);
    double cycles = sorting(static_cast<double>(last), last);
    for (int64_t left = std::min<int64_t>(most, INT32_MAX); left > run;
         left = (left + run - 1) / run * kept)
      cycles += sorting(std::min(static_cast<double>(left), length), run) + 2 * job.rates.dispatch;
    return cycles;
  };

  Offers offers{concat("sort ", std::llround(rows), "x", feared, " keeping ",
                       std::min(kept, feared), " of ", entryBytes - 4, " bytes")};
  if (longest <= capacity) {
    Offer offer{{{"whole"}, sorting(length, feared)}};
    if (whole.shape[sort.axis] == 1)
      offer.build = [&](Builder &b) {
        return positionsOf(b, whole, sortRuns(b, keysOf(whole), sort.length, 2, 2));
      };
    offers.legal.push_back(std::move(offer));
  }
  // Groups of this size leave as many keys as there are groups.
  auto group = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::sqrt(2 * length / static_cast<double>(kept)))));
  bool sifts = group >= kLeastNarrowing && kept * group <= sort.length.range().lower;
  for (int64_t run = 8; run <= capacity && run < longest; run *= 2) {
    if (run * 8 < std::min(longest, capacity))
      continue;
    double runs = std::ceil(length / static_cast<double>(run));
    if (kept * kLeastNarrowing <= run) {
      offers.legal.push_back({{{"narrowing", {{"run", run}}}, narrowing(longest, run)},
                              [&whole, run, kept](Builder &b) {
                                return positionsOf(b, whole,
                                                   sortByNarrowing(b, keysOf(whole), run, kept));
                              }});
    }
    if (kept * kLeastNarrowing <= run && sifts) {
      double cycles = job.streaming(rows * length) + narrowing(longest / group, run) +
                      sorting(static_cast<double>(kept), kept) + narrowing(kept * group, run) +
                      6 * job.rates.dispatch;
      offers.legal.push_back({{{"sifting", {{"run", run}, {"group", group}}}, cycles},
                              [&whole, run, kept, group](Builder &b) {
                                KeyRows left = sift(b, keysOf(whole), run, kept, group);
                                return positionsOf(b, whole, sortByNarrowing(b, left, run, kept));
                              }});
    }
    int64_t earlier = 0;
    for (int64_t ways : kWays) {
      auto passes = std::max<int64_t>(std::llround(std::ceil(std::log(runs) / std::log(ways))), 1);
      // A length that may grow past the feared one widens each pass, so it needs a few.
      passes = longest > feared ? std::max<int64_t>(passes, 3) : passes;
      if (std::exchange(earlier, passes) == passes)
        continue;
      double searches = std::pow(runs, 1 / static_cast<double>(passes)), steps = std::log2(length);
      double pass = std::hypot(job.streaming(rows * length * (searches * steps + 8)),
                               job.rates.memoryLatency * searches * steps / kStagesPerWait) +
                    3 * job.rates.dispatch;
      offers.legal.push_back({{{"merging", {{"run", run}, {"passes", passes}}},
                               sorting(length, run) + static_cast<double>(passes) * pass},
                              [&whole, run, passes](Builder &b) {
                                return positionsOf(b, whole,
                                                   sortByMerging(b, keysOf(whole), run, passes));
                              }});
    }
  }
  return offers;
}

} // namespace pumice::algorithms
