// A product in float32, whose invocations each sum a cell of results in registers.
#include "Families/Tiles.h"

namespace pumice::schedule {
namespace {

struct RegisterTiles {
  static constexpr KernelKind kKernel = KernelKind::Product;
  static constexpr std::string_view kName = "registers";
  static constexpr std::array kParameters = {"m", "n", "k", "cell", "split"};
  int64_t m, n, k;
  /// An invocation takes so many rows by four columns, and so many share that cell.
  int64_t cell, split;

  Tile tile() const { return {m, n, k, m / cell, n / kLanes, split, 1}; }
  int64_t threads() const { return m / cell * (n / kLanes) * split; }
  int64_t fetchedWords() const { return (m + n) * k; }
  int64_t sharedVectors() const { return std::max((m + n) * (k / 4 + 1), threads()); }

  static std::vector<RegisterTiles> candidates(const Work &work) {
    std::vector<RegisterTiles> all;
    // Sums of bytes are exact only as integers, and matrix units are always the faster.
    if (work.fragment || (prefersHalves(work) && !multipliesBytes(work.kernel)) ||
        (multipliesBytes(work.kernel) && takesByteTiles(work.target)))
      return all;
    for (int64_t m : sidesFor(work.rows, {8, 16, 32, 64, 128, 256}))
      for (int64_t n : sidesFor(work.columns, {16, 32, 64, 128}))
        for (int64_t k = 8; k <= 256; k *= 2)
          for (int64_t cell = 8; cell >= 1 && m / cell <= 32; cell /= 2)
            for (int64_t split = 1; split <= 8; split *= 2)
              if (RegisterTiles each{m, n, k, cell, split};
                  k >= 4 * split && k <= 32 * split && each.threads() >= 32 &&
                  each.threads() <= 256 && each.fetchedWords() <= 32 * each.threads())
                all.push_back(each);
    return all;
  }

  Needs needs(const Work &work) const {
    int64_t fetches = groupsOf(fetchedWords(), 16 * threads());
    return {.invocations = threads(),
            .sharedBytes = sharedVectors() * 16,
            .registers = 40 + (4 * cell + fetchedWords() / threads()) * 6 / 5,
            .code =
                fetches * 16 * work.operandCode / 2 + k / split * cell + kLanes * work.storeCode,
            .longest = work.innerSteps(k)};
  }

  double cost(const Work &work) const {
    return costOfTile(tile(), work, needs(work), work.rates().floatProducts, 4);
  }

  Recipe recipe(const Work &work) const {
    Recipe recipe{{"product.glsl"}, constantsOfTile(tile(), work)};
    recipe.constants.insert(
        recipe.constants.end(),
        {{"SHARED_VECTORS", sharedVectors()}, {"CELL_M", cell}, {"SPLIT_K", split}});
    return recipe;
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return tilesIn(positions, m, n);
  }
};
const Registration<RegisterTiles> kRegisterTiles;

} // namespace
} // namespace pumice::schedule
