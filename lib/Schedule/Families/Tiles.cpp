#include "Families/Tiles.h"

namespace pumice::schedule {

std::vector<int64_t> sidesFor(int64_t size, std::initializer_list<int64_t> sides) {
  std::vector<int64_t> kept = sides;
  std::erase_if(kept, [&](int64_t side) { return side > 64 && side >= 4 * size; });
  return kept;
}

// A rough model of a compute unit. Its workgroups share the bandwidth of memory and of shared
// memory, and the arithmetic; those that are resident together hide each other's latency.
double costOfTile(const Tile &tile, const Work &work, Needs needs, const ProductRates &rates,
                  double elementBytes, TileFactors factors) {
  double m = real(tile.m), n = real(tile.n), k = real(tile.k), threads = real(needs.invocations);
  double slabs = real(groupsOf(work.inner, tile.k));
  double workgroups =
      real(work.batch) * real(groupsOf(work.rows, tile.m)) * real(groupsOf(work.columns, tile.n));
  double turns = std::ceil(workgroups / work.units());
  bool slides = work.kernel.inner.variables.size() > 1;
  bool crowdsCache = real(needs.sharedBytes) > work.rates().smallSharedBytes;
  needs.sharedBytes += std::llround(factors.hiddenSharedBytes);
  double resident = std::min(work.resident(needs), turns);

  double fetched = (m + n) * k * elementBytes;
  double reread = (m * real(tile.partsN) + n * real(tile.partsM)) * k * elementBytes;
  double slab = std::hypot(fetched / rates.fetch, (fetched + reread) / rates.shared,
                           m * n * k / rates.products) +
                m * k / (slides ? rates.windowAddresses : rates.addresses);
  slab *= factors.work;
  double epilogue = m * n * factors.epilogue;
  double slabLatency = std::hypot(rates.slabLatency, rates.lone * slab * 256 / threads) +
                       (tile.slabs == 1 ? rates.barrier : 0) +
                       (slides && crowdsCache ? work.rates().largeSharedMisses : 0);
  double busy = slabs * slab + epilogue * real(3 + tile.partsK) / rates.results;
  double alone = slabs * slabLatency * factors.latency +
                 epilogue / 4 / threads * rates.resultLatency + rates.start;
  return std::hypot(turns * busy, std::ceil(turns / resident) * alone,
                    workgroups * slabs * fetched / (rates.deviceFetch * work.units())) +
         (crowdsCache ? work.rates().largeSharedDelay : 0);
}

std::vector<Constant> constantsOfTile(const Tile &tile, const Work &work) {
  const Kernel &kernel = work.kernel;
  return {
      {"INNER", kernel.inner.count()},
      {"TILE_M", tile.m},
      {"TILE_N", tile.n},
      {"TILE_K", tile.k},
      flag("LHS_ACROSS", kernel.rows.vectorized),
      flag("RHS_ACROSS", kernel.rhsAlongColumns),
      flag("WHOLE_ROWS", !work.isWindowed && provablyDivisible(kernel.rows.count(), tile.m)),
      flag("WHOLE_COLUMNS", !work.isWindowed && provablyDivisible(kernel.columns.count(), tile.n)),
      flag("WHOLE_INNER", provablyDivisible(kernel.inner.count(), tile.k))};
}

} // namespace pumice::schedule
