// A product of halves on cooperative matrices, whose subgroups divide the tile.
#include "Families/Tiles.h"

namespace pumice::schedule {
namespace {

struct MatrixTiles : Tile {
  static constexpr KernelKind kKernel = KernelKind::Product;
  static constexpr std::string_view kName = "matrices";
  static constexpr std::array kParameters = {"m", "n", "k", "rows", "columns", "split", "slabs"};

  struct Staging {
    /// Of 16 bytes.
    int64_t sharedVectors;
    /// How many fragments of rows the epilogue takes at a time.
    int64_t bandFragments = 1;
  };

  static MatrixShape fragmentOf(const Work &work) {
    return work.fragment.value_or(MatrixShape{1, 1, 1});
  }
  int64_t threads(const Work &work) const {
    return partsM * partsN * partsK * work.target.subgroupSize;
  }

  Staging staging(const Work &work) const {
    auto operand = [&](int64_t lines, bool across) {
      return across ? k * (lines / 8 + 1) : lines * (k / 8 + 1);
    };
    int64_t height = partsM * fragmentOf(work).m, band = partsK * height * (n / 4 + 2);
    Staging staging{std::max(band, slabs * (operand(m, work.kernel.rows.vectorized) +
                                            operand(n, work.kernel.rhsAlongColumns)))};
    while (m % (2 * staging.bandFragments * height) == 0 &&
           2 * staging.bandFragments * band <= std::max<int64_t>(staging.sharedVectors, 1024))
      staging.bandFragments *= 2;
    staging.sharedVectors = std::max(staging.sharedVectors, staging.bandFragments * band);
    return staging;
  }

  /// The ways to divide an `m` by `n` tile into whole fragments that fit a subgroup's registers.
  static std::vector<MatrixTiles> divisionsOf(const Work &work, int64_t m, int64_t n) {
    MatrixShape fragment = fragmentOf(work);
    std::vector<MatrixTiles> all;
    for (int64_t rows = 1; m % (rows * fragment.m) == 0; rows *= 2)
      for (int64_t columns = 1; n % (columns * fragment.n) == 0; columns *= 2)
        if (m / rows * (n / columns) <=
            std::min(16 * fragment.m * fragment.n, 128 * work.target.subgroupSize))
          for (int64_t split = 1; rows * columns * split <= kMostSubgroups; split *= 2)
            all.push_back({{m, n, 0, rows, columns, split, 0}});
    return all;
  }

  static std::vector<MatrixTiles> candidates(const Work &work) {
    std::vector<MatrixTiles> all;
    if (!work.fragment)
      return all;
    // The last three often make one full round of workgroups where a power of two makes one and a
    // bit.
    for (int64_t m : sidesFor(work.rows, {8, 16, 32, 64, 128, 256, 48, 96, 192}))
      for (int64_t n : sidesFor(work.columns, {16, 32, 64, 128, 256, 48, 96, 192}))
        for (MatrixTiles each : divisionsOf(work, m, n))
          for (each.k = each.partsK * work.fragment->k; each.k <= 256; each.k *= 2)
            for (each.slabs = 2; each.slabs > 0; --each.slabs)
              if (each.threads(work) >= 32 && (m + n) * each.k <= 128 * each.threads(work) &&
                  each.staging(work).sharedVectors * 16 <= work.target.maxComputeSharedMemorySize)
                all.push_back(each);
    return all;
  }

  Needs ownNeeds(const Work &work) const {
    int64_t fetches = groupsOf((m + n) * k, 8 * threads(work));
    return {.invocations = threads(work),
            .sharedBytes = staging(work).sharedVectors * 16,
            .registers = std::min<int64_t>(
                40 + (m * n * partsK + (m + n) * k / 2) / threads(work) * 6 / 5, 255),
            .code = fetches * work.operandCode + kLanes * work.storeCode,
            .longest = work.innerSteps(k)};
  }
  Needs needs(const Work &work) const {
    return withMatrices(ownNeeds(work), work.target, fragmentOf(work));
  }

  double cost(const Work &work) const {
    // Weights that must be decoded are waited for before the slab that should hide them.
    double slower = work.kernel.get<prim::Contraction>().rhs.op() == ScalarOp::Load
                        ? 1
                        : work.rates().decodedWeights;
    return costOfTile(*this, work, ownNeeds(work), work.rates().matrixProducts, 2,
                      {slower, slower});
  }

  Recipe recipe(const Work &work) const {
    Recipe recipe{{"matrix_product.glsl"}, constantsOfTile(*this, work), OperandForm::Halves, true};
    recipe.constants.insert(recipe.constants.end(),
                            {{"SHARED_VECTORS", staging(work).sharedVectors},
                             {"BAND_FRAGMENTS", staging(work).bandFragments},
                             {"GROUPS_M", partsM},
                             {"GROUPS_N", partsN},
                             {"GROUPS_K", partsK},
                             {"SLABS_KEPT", slabs}});
    return recipe;
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return tilesIn(positions, m, n);
  }
};
const Registration<MatrixTiles> kMatrixTiles;

} // namespace
} // namespace pumice::schedule
