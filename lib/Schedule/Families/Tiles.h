// What the schedules of a product have in common: a workgroup computes `m` by `n` results, `k`
// terms at a time.
#pragma once

#include "Family.h"

namespace pumice::schedule {

inline constexpr int64_t kMostSubgroups = 8;

struct Tile {
  int64_t m, n, k;
  /// Into how many parts it is divided along each axis, among subgroups or among invocations.
  int64_t partsM, partsN, partsK;
  /// Slabs of `k` terms in shared memory. Two save a barrier.
  int64_t slabs;
};

/// The sides that a tile may have, but for those far larger than the problem.
std::vector<int64_t> sidesFor(int64_t size, std::initializer_list<int64_t> sides);

/// Factors by which a family's slabs and epilogue differ from what its rates say.
struct TileFactors {
  double work = 1;
  double latency = 1;
  double epilogue = 1;
  /// Shared memory that the driver takes for itself.
  double hiddenSharedBytes = 0;
};
double costOfTile(const Tile &tile, const Work &work, Needs needs, const ProductRates &rates,
                  double elementBytes, TileFactors factors = {});

/// The macros that every template of a product has.
std::vector<Constant> constantsOfTile(const Tile &tile, const Work &work);
inline Expr tilesIn(const Positions &positions, int64_t m, int64_t n) {
  return positions.batch * ceilDiv(positions.rows, m) * ceilDiv(positions.columns, n);
}

/// Whether the product should use the target's own arithmetic on halves.
inline bool prefersHalves(const Work &work) {
  return work.kernel.halfOperands && work.target.has(format::kShaderFloat16) &&
         work.rates().halfLanes > work.rates().lanes && largestWorkgroup(work.target) >= 64 &&
         work.target.maxComputeSharedMemorySize >= 4096;
}

/// Whether the one shape of workgroup that multiplies bytes fits the target.
bool takesByteTiles(const Target &target);

/// How many of the `m` rows of a workgroup-wide result pass through shared memory at a time.
inline int64_t wideBandRows(int64_t m, int64_t n) { return std::min(m, 4096 / n); }
inline int64_t wideBandBytes(int64_t m, int64_t n) { return wideBandRows(m, n) * (n / 4 + 2) * 16; }

} // namespace pumice::schedule
