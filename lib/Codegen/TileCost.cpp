// A rough model of a compute unit. Its workgroups share the bandwidth of memory and of shared
// memory, and the arithmetic; those that are resident together hide each other's latency.
// The figures for cooperative matrices were fitted to what `pumice tune` measured on an H100.
#include "Tiles.h"

#include <algorithm>
#include <cmath>

namespace pumice::codegen {
namespace {

struct Rates {
  /// In bytes a cycle: from the second-level cache to one unit and to all, and in shared memory.
  double fetch, deviceFetch, shared;
  /// A cycle: multiply-adds, elements of the lhs addressed, and those addressed in a window.
  double products, addresses, windowAddresses;
  /// Partial results a cycle that the epilogue takes.
  double results;
  /// In cycles: a slab's loads, a barrier, one vector's epilogue, and a workgroup's start.
  double slabLatency, barrier, resultLatency, start;
  /// How much slower 256 invocations are than a full unit.
  double lone;
};
constexpr Rates kMatrixRates{110, 40, 170, 1600, 2800, 18.5, 5.5, 780, 100, 470, 900, 1.05};
constexpr Rates kFloatRates{40, 41, 400, 96, 512, 96, 16, 600, 40, 100, 600, 1.28};
/// For workgroup-wide matrices: factors on a slab's work and latency, and on the epilogue.
constexpr double kWideWork = 1.8, kWideLatency = 0.58, kWideEpilogue = 1.07;

constexpr double kRegisters = 65536, kSharedBytes = 49152;
/// More shared memory than this delays a kernel's start, and leaves less cache for a window's
/// overlapping loads. Both costs are in cycles, the second for each slab.
constexpr double kSmallSharedBytes = 31744, kLargeSharedDelay = 330, kLargeSharedMisses = 160;

double real(int64_t value) { return static_cast<double>(value); }
double tilesIn(int64_t size, int64_t tile) {
  return std::max(std::ceil(real(size) / real(tile)), 1.0);
}

} // namespace

double estimatedTime(const Tile &tile, const Problem &problem, const Target &target) {
  const Rates &rates = problem.fragment ? kMatrixRates : kFloatRates;
  TileNeeds needs = needsOf(tile, problem, target);
  double m = real(tile.m), n = real(tile.n), k = real(tile.k), threads = real(needs.invocations);
  double units = real(target.computeUnits), slabs = tilesIn(problem.inner, tile.k);
  double workgroups =
      real(problem.batch) * tilesIn(problem.rows, tile.m) * tilesIn(problem.columns, tile.n);
  double turns = std::ceil(workgroups / units);

  double partsN = !tile.wide ? real(tile.partsN) : tile.partsM == 8 && n > m ? 4 : 2;
  double partsM = real(tile.partsM) / (tile.wide ? partsN : 1), partsK = real(tile.partsK);
  double elementBytes = problem.fragment ? 2 : 4, fetched = (m + n) * k * elementBytes;
  double reread = (m * partsN + n * partsM) * k * elementBytes;
  double sharedBytes = real(needs.sharedVectors * 16);
  double registers = std::min(40 + 1.2 * (m * n * partsK + fetched / 4) / threads, 255.0);
  double reserved = 1024 + (tile.wide ? std::min(fetched, 8192.0) : 0);
  double resident = std::clamp(std::floor(std::min(kRegisters / (registers * threads),
                                                   kSharedBytes / (sharedBytes + reserved))),
                               1.0, turns);

  double work = std::hypot(fetched / rates.fetch, (fetched + reread) / rates.shared,
                           m * n * k / rates.products) +
                m * k / (problem.slides ? rates.windowAddresses : rates.addresses);
  work *= tile.wide ? kWideWork : 1;
  double epilogue = m * n * (tile.wide ? kWideEpilogue : 1);
  double slabLatency = std::hypot(rates.slabLatency, rates.lone * work * 256 / threads) +
                       (tile.slabs == 1 ? rates.barrier : 0);
  if (problem.slides && sharedBytes > kSmallSharedBytes)
    slabLatency += kLargeSharedMisses;
  double busy = slabs * work + epilogue * (3 + partsK) / rates.results;
  double alone = slabs * slabLatency * (tile.wide ? kWideLatency : 1) +
                 epilogue / 4 / threads * rates.resultLatency + rates.start;
  return std::hypot(turns * busy, std::ceil(turns / resident) * alone,
                    workgroups * slabs * fetched / (rates.deviceFetch * units)) +
         (sharedBytes > kSmallSharedBytes ? kLargeSharedDelay : 0);
}

} // namespace pumice::codegen
