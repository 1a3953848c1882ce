// Choosing how a product is divided among workgroups.
#pragma once

#include "pumice/Support/Text.h"
#include "pumice/Target/Target.h"

#include <optional>

namespace pumice::codegen {

using pumice::toString;

struct Problem {
  int64_t batch, rows, columns, inner;
  bool lhsAcross = false;
  bool rhsAcross = false;
  /// The lhs is gathered from a sliding window, so its addresses cost more.
  bool slides = false;
  /// Workgroup-wide matrices can load both operands.
  bool strided = false;
  /// Set if it runs on cooperative matrices.
  std::optional<MatrixShape> fragment;
};
/// The key in Target::tuning, such as "matrix 1x196x256x2304 window".
std::string toString(const Problem &problem);

/// A workgroup computes `m` by `n` results, `k` terms at a time.
struct Tile {
  int64_t m, n, k;
  /// Into how many parts it is divided along each axis: among subgroups on cooperative matrices,
  /// and otherwise among invocations.
  int64_t partsM, partsN, partsK;
  /// Slabs of `k` terms in shared memory. Two save a barrier.
  int64_t slabs = 1;
  /// On matrices that span the workgroup. The driver then divides it among `partsM` subgroups, and
  /// `slabs` are those unrolled together.
  bool wide = false;
};
/// Such as "64x64x32/2x2x1/2", or "128x128x64/wide8/2".
std::string toString(const Tile &tile);

struct TileNeeds {
  int64_t invocations;
  /// Of 16 bytes.
  int64_t sharedVectors;
  /// On cooperative matrices: how many fragments of rows the epilogue takes at a time.
  int64_t bandFragments = 1;
};
TileNeeds needsOf(const Tile &tile, const Problem &problem, const Target &target);

/// How many of the `m` rows of a workgroup-wide result pass through shared memory at a time.
int64_t wideBandRows(int64_t m, int64_t n);
int64_t wideBandVectors(int64_t m, int64_t n);
bool hasWideMatrices(const Target &target);

/// The fragment that kernels use on this target, if it has a suitable one.
std::optional<MatrixShape> fragmentFor(const Target &target);

/// In cycles of one compute unit, leaving out the dispatch itself.
double estimatedTime(const Tile &tile, const Problem &problem, const Target &target);

/// The tile that the target's table has for the problem, or else the one estimated to be fastest.
/// With a `rank`: the one that so many others are estimated to beat.
Tile chooseTile(const Problem &problem, const Target &target, std::optional<size_t> rank);

int64_t largestWorkgroup(const Target &target);
bool hasShuffles(const Target &target);
/// For a target that lies so far below Vulkan's minimums that `work` has no kernel there.
[[noreturn]] void refuseSmallTarget(const Target &target, std::string_view work);

} // namespace pumice::codegen
