// What the schedules on fragments of a known order have in common.
#pragma once

#include "Family.h"

namespace pumice::schedule {

inline constexpr int64_t kFragmentSide = 16, kFragmentLanes = 32;

inline bool hasQuadFragments(const Work &work) {
  return work.fragment && work.target.has(format::kQuadFragments) &&
         work.target.subgroupSize == kFragmentLanes;
}

inline Needs withQuadFragments(Needs needs, const Target &target) {
  needs.features.insert(format::kQuadFragments);
  return withMatrices(std::move(needs), target, {kFragmentSide, kFragmentSide, kFragmentSide});
}

/// How `split` subgroups add up the `vectors` that each invocation has summed.
struct Turns {
  int64_t split, vectors, threads;

  /// Vectors that are exchanged at a time.
  int64_t band() const { return split == 1 ? 0 : std::min(vectors, 1024 / threads); }
  int64_t rounds() const { return split == 1 ? 0 : groupsOf(vectors, band()); }
  int64_t ownVectors() const { return groupsOf(vectors, split); }
  int64_t sharedVectors() const { return band() * threads; }

  /// Adds the macros of fragment_turns.glsl.
  Recipe withConstants(Recipe recipe, int64_t sharedVectors) const {
    recipe.constants.insert(recipe.constants.end(), {{"GROUPS_K", split},
                                                     {"VECTORS", vectors},
                                                     {"BAND", band()},
                                                     {"SHARED_VECTORS", sharedVectors}});
    return recipe;
  }
};

/// The bytes of a chunk from each invocation of a subgroup.
inline constexpr double kChunkBytes = 16 * kFragmentLanes;

/// What one subgroup does. Times are its share of a busy compute unit's.
struct SubgroupWork {
  double loopTime, finishTime;
  /// What it waits for in the loop, and after it.
  double loopWaits, finishWaits;
  double code;
};

/// A compute unit is busy with its subgroups, or those that it holds together wait, or the device's
/// memory takes `bound`.
inline double costOfSubgroups(const Work &work, const Needs &needs, const Turns &turns,
                              double workgroups, const SubgroupWork &each, double bound) {
  const FragmentRates &rates = work.rates().fragments;
  double rounds = std::ceil(workgroups / work.units());
  double finishTime = each.finishTime +
                      (turns.split > 1 ? 2 * real(turns.vectors) * kChunkBytes / rates.shared : 0);
  double busy = rounds * real(turns.threads) / kFragmentLanes * (each.loopTime + finishTime);
  double alone = std::hypot(each.loopWaits, each.loopTime * rates.lone) + finishTime * rates.lone +
                 real(turns.rounds()) * rates.exchange + each.finishWaits + rates.start;
  return std::hypot(busy, std::ceil(rounds / work.resident(needs)) * alone, bound) +
         each.code * rates.coldCode;
}

} // namespace pumice::schedule
