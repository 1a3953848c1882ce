#include "Tiles.h"

#include "pumice/Support/Error.h"
#include "pumice/format/features.h"

#include <algorithm>
#include <bit>
#include <span>

namespace pumice::codegen {
namespace {

int64_t powerOfTwoWithin(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

/// Each invocation has room for an int64 in shared memory.
int64_t largestWithoutSubgroups(const Target &target) {
  return powerOfTwoWithin(
      std::min({target.maxComputeWorkGroupInvocations, target.maxComputeWorkGroupSize[0],
                target.maxComputeSharedMemorySize / 8, int64_t{256}}));
}

int64_t largestInSubgroups(const Target &target) {
  return std::min(largestWithoutSubgroups(target),
                  powerOfTwoWithin(target.subgroupSize * target.maxComputeWorkgroupSubgroups));
}

/// Within the target's limits, and within the registers of an invocation.
bool isFeasible(const Tile &tile, const Problem &problem, const Target &target) {
  int64_t partM = tile.m / tile.partsM, partN = tile.n / tile.partsN, partK = tile.k / tile.partsK;
  if (const std::optional<MatrixShape> &fragment = problem.fragment) {
    int64_t subgroups = tile.partsM * tile.partsN * tile.partsK;
    if (tile.m % (tile.partsM * fragment->m) != 0 || tile.n % (tile.partsN * fragment->n) != 0 ||
        partK < fragment->k || partM * partN > 16 * fragment->m * fragment->n ||
        partM * partN > 128 * target.subgroupSize || subgroups > 8 ||
        subgroups * target.subgroupSize < 32)
      return false;
  } else if (partN != 4 || partM < 1 || partM > 8 || partK < 4 || partK > 32 || tile.slabs != 1 ||
             tile.partsM * tile.partsN * tile.partsK < 32) {
    return false;
  }
  TileNeeds needs = needsOf(tile, problem, target);
  int64_t fetchedWords = (tile.m + tile.n) * tile.k / (problem.fragment ? 2 : 1);
  return needs.invocations <= largestWorkgroup(target) &&
         needs.sharedVectors * 16 <= target.maxComputeSharedMemorySize &&
         fetchedWords <= (problem.fragment ? 64 : 32) * needs.invocations;
}

std::vector<Tile> feasibleTiles(const Problem &problem, const Target &target) {
  std::vector<Tile> tiles;
  int64_t mostParts = problem.fragment ? 8 : 32;
  std::vector<int64_t> sides = {8, 16, 32, 64, 128, 256};
  // These often make one full round of workgroups where a power of two makes a round and a bit.
  if (problem.fragment)
    sides.insert(sides.end(), {48, 96, 192});
  for (int64_t m : sides)
    for (int64_t n : std::span(sides).subspan(1))
      for (int64_t k = 8; k <= 256; k *= 2)
        for (int64_t partsM = 1; partsM <= mostParts; partsM *= 2)
          for (int64_t partsN = 1; partsN <= mostParts; partsN *= 2)
            for (int64_t partsK = 1; partsK <= 8; partsK *= 2)
              for (int64_t slabs : {2, 1})
                if (Tile tile{m, n, k, partsM, partsN, partsK, slabs};
                    isFeasible(tile, problem, target))
                  tiles.push_back(tile);
  for (int64_t m = 32; m <= 256 && problem.strided; m *= 2)
    for (int64_t n = 32; n <= 256; n *= 2)
      for (int64_t k = 32; k <= 128; k *= 2)
        for (int64_t subgroups : {4, 8})
          for (int64_t slabs : {2, 4})
            if (m * n <= 2048 * subgroups && (m + n) * k <= 256 * 64 && slabs * k <= problem.inner)
              tiles.push_back({m, n, k, subgroups, 1, 1, slabs, true});
  return tiles;
}

} // namespace

std::string toString(const Problem &problem) {
  return concat(problem.fragment ? "matrix " : "float ", problem.batch, "x", problem.rows, "x",
                problem.columns, "x", problem.inner, problem.slides ? " window" : "",
                problem.strided ? " strided" : "", problem.lhsAcross ? " lhs-across" : "",
                problem.rhsAcross ? " rhs-across" : "");
}

std::string toString(const Tile &tile) {
  if (tile.wide)
    return concat(tile.m, "x", tile.n, "x", tile.k, "/wide", tile.partsM, "/", tile.slabs);
  return concat(tile.m, "x", tile.n, "x", tile.k, "/", tile.partsM, "x", tile.partsN, "x",
                tile.partsK, "/", tile.slabs);
}

TileNeeds needsOf(const Tile &tile, const Problem &problem, const Target &target) {
  int64_t parts = tile.partsM * tile.partsN * tile.partsK;
  if (tile.wide)
    return {parts * target.subgroupSize, wideBandVectors(tile.m, tile.n)};
  if (!problem.fragment)
    return {parts, std::max((tile.m + tile.n) * (tile.k / 4 + 1), parts)};
  auto operand = [&](int64_t lines, bool across) {
    return across ? tile.k * (lines / 8 + 1) : lines * (tile.k / 8 + 1);
  };
  TileNeeds needs{parts * target.subgroupSize, tile.slabs * (operand(tile.m, problem.lhsAcross) +
                                                             operand(tile.n, problem.rhsAcross))};
  int64_t band = tile.partsK * tile.partsM * problem.fragment->m * (tile.n / 4 + 2);
  needs.sharedVectors = std::max(needs.sharedVectors, band);
  while (tile.m % (2 * needs.bandFragments * tile.partsM * problem.fragment->m) == 0 &&
         2 * needs.bandFragments * band <= std::max<int64_t>(needs.sharedVectors, 1024))
    needs.bandFragments *= 2;
  needs.sharedVectors = std::max(needs.sharedVectors, needs.bandFragments * band);
  return needs;
}

int64_t wideBandRows(int64_t m, int64_t n) { return std::min(m, 4096 / n); }

int64_t wideBandVectors(int64_t m, int64_t n) { return wideBandRows(m, n) * (n / 4 + 2); }

bool hasWideMatrices(const Target &target) {
  return target.has(format::kCooperativeMatrix2) && fragmentFor(target) &&
         target.subgroupSize == 32 && largestWorkgroup(target) == 256 &&
         target.maxComputeSharedMemorySize >= format::kSharedBytesBesideMatrix2;
}

int64_t largestWorkgroup(const Target &target) {
  return hasShuffles(target) ? largestInSubgroups(target) : largestWithoutSubgroups(target);
}

bool hasShuffles(const Target &target) {
  // Shuffles are not worth workgroups that are smaller than this.
  constexpr int64_t kFewestInvocations = 64;
  return target.has(format::kSubgroupOperations) && target.subgroupSize > 1 &&
         largestInSubgroups(target) >=
             std::max(target.subgroupSize,
                      std::min(largestWithoutSubgroups(target), kFewestInvocations));
}

void refuseSmallTarget(const Target &target, std::string_view work) {
  const Target least;
  fail(ErrorKind::Unsupported, "the target ", target.name, " allows workgroups of ",
       std::min(target.maxComputeWorkGroupInvocations, target.maxComputeWorkGroupSize[0]),
       " invocations with ", target.maxComputeSharedMemorySize,
       " bytes of shared memory, which is too little for ", work,
       ". Every Vulkan device has a maxComputeWorkGroupInvocations and maxComputeWorkGroupSize of ",
       least.maxComputeWorkGroupInvocations, " and a maxComputeSharedMemorySize of ",
       least.maxComputeSharedMemorySize, ": raise them in the target file, or use --cpu-only.");
}

std::optional<MatrixShape> fragmentFor(const Target &target) {
  if (!target.has(format::kCooperativeMatrix) || !target.has(format::kShaderFloat16) ||
      !hasShuffles(target))
    return std::nullopt;
  std::optional<MatrixShape> best;
  // Tiles are moved in chunks of eight halves.
  auto suits = [](int64_t side) { return side == 8 || side == 16 || side == 32; };
  for (const MatrixShape &shape : target.matrixShapes)
    if (suits(shape.m) && suits(shape.n) && suits(shape.k) &&
        (!best || shape.m * shape.n * shape.k > best->m * best->n * best->k))
      best = shape;
  return best;
}

Tile chooseTile(const Problem &problem, const Target &target, std::optional<size_t> rank) {
  std::vector<Tile> tiles = feasibleTiles(problem, target);
  if (tiles.empty())
    refuseSmallTarget(target, "a matrix product");
  if (auto measured = target.tuning.find(toString(problem));
      !rank && measured != target.tuning.end())
    for (const Tile &tile : tiles)
      if (toString(tile) == measured->second)
        return tile;

  std::vector<std::pair<double, size_t>> ranked;
  for (size_t position = 0; position < tiles.size(); ++position)
    ranked.emplace_back(estimatedTime(tiles[position], problem, target), position);
  std::ranges::sort(ranked);
  // Near twins would crowd out the rest, so only the best few of each outline count.
  std::map<std::tuple<int64_t, int64_t, bool>, int> seen;
  std::erase_if(ranked, [&](auto entry) {
    return ++seen[{tiles[entry.second].m, tiles[entry.second].n, tiles[entry.second].wide}] > 3;
  });
  return tiles[ranked[std::min(rank.value_or(0), ranked.size() - 1)].second];
}

} // namespace pumice::codegen
