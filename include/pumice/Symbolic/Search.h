// Finds sizes that meet conditions which can only be tried. It needs no library, so that tools with
// only the runtime can use it.
#pragma once

#include "pumice/Symbolic/Interval.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <vector>

namespace pumice {

/// A value for each of some symbols.
using SizeChoice = std::vector<int64_t>;
/// How many conditions the sizes fail.
using Breaches = std::function<size_t(const SizeChoice &)>;

namespace search {

/// Moves go one by one up to the first distance, and then double.
constexpr int64_t kFarthestStep = 2048;
constexpr int64_t kFarthestLeap = int64_t{1} << 24;
constexpr int kMostDraws = 20000;
constexpr int kDrawsForEachRepair = 5000;

/// The nearest move of one size, or of all together, that breaches less.
inline std::optional<SizeChoice> betterNeighbour(std::span<const Interval> ranges,
                                                 const SizeChoice &from, const Breaches &breaches) {
  size_t most = breaches(from);
  SizeChoice moved;
  for (int64_t step = 1; step <= kFarthestLeap; step += step < kFarthestStep ? 1 : step) {
    for (int64_t shift : {-step, step}) {
      for (size_t axis = 0; axis <= from.size(); ++axis) {
        moved = from;
        for (size_t i = 0; i < from.size(); ++i)
          if ((i == axis || axis == from.size()) && ranges[i].contains(from[i] + shift))
            moved[i] += shift;
        if (moved != from && breaches(moved) < most)
          return moved;
      }
    }
  }
  return std::nullopt;
}

inline std::optional<SizeChoice> repaired(std::span<const Interval> ranges, SizeChoice start,
                                          const Breaches &breaches) {
  std::optional<SizeChoice> sizes = std::move(start);
  while (sizes && breaches(*sizes) > 0)
    sizes = betterNeighbour(ranges, *sizes, breaches);
  return sizes;
}

} // namespace search

/// Sizes within `ranges` and near `wish` that breach nothing. The search is bounded.
inline std::optional<SizeChoice> admittedNear(std::span<const Interval> ranges,
                                              const SizeChoice &wish, const Breaches &breaches) {
  using namespace search;
  // One guard may tie several sizes together, so repairs also start from ever wider draws.
  std::mt19937_64 random(0);
  SizeChoice sizes = wish;
  for (int draw = 0; draw < kMostDraws; ++draw) {
    if (breaches(sizes) == 0)
      return sizes;
    if (draw % kDrawsForEachRepair == 0)
      if (std::optional<SizeChoice> found = repaired(ranges, sizes, breaches))
        return found;
    int64_t reach = 1 + draw / 16;
    for (size_t i = 0; i < sizes.size(); ++i) {
      auto shift = static_cast<int64_t>(random() % (2 * reach + 1)) - reach;
      sizes[i] = std::clamp(wish[i] + shift, ranges[i].lower, ranges[i].upper);
    }
  }
  return std::nullopt;
}

} // namespace pumice
