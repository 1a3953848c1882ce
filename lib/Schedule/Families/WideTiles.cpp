// A product on cooperative matrices that span the workgroup. The driver stages the operands.
#include "Families/Tiles.h"

namespace pumice::schedule {
namespace {

struct WideTiles {
  static constexpr KernelKind kKernel = KernelKind::Product;
  static constexpr std::string_view kName = "wide";
  static constexpr std::array kParameters = {"m", "n", "k", "subgroups", "slabs"};
  int64_t m, n, k, subgroups;
  /// Those that are unrolled together.
  int64_t slabs;

  /// As the driver is likely to divide it.
  Tile tile() const {
    int64_t across = subgroups == 8 && n > m ? 4 : 2;
    return {m, n, k, subgroups / across, across, 1, slabs};
  }

  static std::vector<WideTiles> candidates(const Work &work) {
    std::vector<WideTiles> all;
    for (int64_t m = 32; m <= 256 && work.isStrided; m *= 2)
      for (int64_t n = 32; n <= 256; n *= 2)
        for (int64_t k = 32; k <= 128; k *= 2)
          for (int64_t subgroups : {4, 8})
            for (int64_t slabs : {2, 4})
              if (m * n <= 2048 * subgroups && (m + n) * k <= 256 * 64 && slabs * k <= work.inner)
                all.push_back({m, n, k, subgroups, slabs});
    return all;
  }

  Needs needs(const Work &work) const {
    int64_t threads = subgroups * work.target.subgroupSize;
    return withWideMatrices(
        {.invocations = threads,
         .sharedBytes = wideBandBytes(m, n),
         .registers = std::min<int64_t>(40 + (m * n + (m + n) * k / 2) / threads * 6 / 5, 255),
         .code = kLanes * work.storeCode,
         .longest = work.innerSteps(k)},
        work.target);
  }

  double cost(const Work &work) const {
    const Rates &rates = work.rates();
    return costOfTile(tile(), work, needs(work), rates.matrixProducts, 2,
                      {rates.wideWork, rates.wideLatency, rates.wideEpilogue,
                       real(std::min<int64_t>((m + n) * k * 2, 8192))});
  }

  Recipe recipe(const Work &work) const {
    Recipe recipe{{"wide_results.glsl", "wide_product.glsl"},
                  constantsOfTile(tile(), work),
                  OperandForm::Strided,
                  true};
    recipe.constants.insert(recipe.constants.end(),
                            {{"SLABS_AT_ONCE", slabs}, {"BAND_ROWS", wideBandRows(m, n)}});
    return recipe;
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return tilesIn(positions, m, n);
  }
};
const Registration<WideTiles> kWideTiles;

} // namespace
} // namespace pumice::schedule
