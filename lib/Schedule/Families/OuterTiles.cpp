// A product without matrix units, whose invocations each sum up to 8x8 results in registers.
#include "Families/Tiles.h"

namespace pumice::schedule {
namespace {

/// Terms that are summed in halves before they are added into float32.
constexpr int64_t kLongestRunOfHalves = 16;

template <bool InHalves> struct OuterTiles {
  static constexpr KernelKind kKernel = KernelKind::Product;
  static constexpr std::string_view kName = InHalves ? "outer-halves" : "outer";
  static constexpr std::array kParameters = {"m", "n", "k", "rows", "columns", "slabs", "split"};
  int64_t m, n, k;
  /// The results of an invocation.
  int64_t rows, columns;
  int64_t slabs;
  /// So many invocations share those results, and each takes a run of every slab.
  int64_t split;

  Tile tile() const { return {m, n, k, m / rows, n / columns, split, slabs}; }
  int64_t threads() const { return m / rows * (n / columns) * split; }
  int64_t fetches() const { return groupsOf((m + n) * k, 16 * threads()); }

  static std::vector<OuterTiles> candidates(const Work &work) {
    std::vector<OuterTiles> all;
    if (work.fragment || multipliesBytes(work.kernel) || InHalves != prefersHalves(work))
      return all;
    // The template's order of banks needs a multiple of eight cells along each side.
    for (int64_t m : sidesFor(work.rows, {32, 64, 128, 256}))
      for (int64_t n : sidesFor(work.columns, {32, 64, 128}))
        for (auto [rows, columns] : {std::pair{8, 8}, {8, 4}, {4, 4}})
          for (int64_t k : {16, 8, 32})
            for (int64_t slabs : {2, 1})
              if (OuterTiles each{m, n, k, rows, columns, slabs, 1};
                  m >= 8 * each.rows && n >= 8 * each.columns && each.fetches() <= 2 &&
                  (!InHalves || k <= kLongestRunOfHalves))
                all.push_back(each);
    // In float32 another family splits its sums.
    if (InHalves)
      addSplit(all);
    return all;
  }

  /// A product with few results and a long sum would leave most invocations idle.
  static void addSplit(std::vector<OuterTiles> &all) {
    for (OuterTiles each : std::vector(all)) {
      if (each.k != kLongestRunOfHalves || each.rows * each.columns > kLanes * kLanes)
        continue;
      for (each.split = 2; each.split <= 4; each.split *= 2) {
        each.k = kLongestRunOfHalves * each.split;
        all.push_back(each);
      }
    }
  }

  Needs needs(const Work &work) const {
    int64_t cell = rows * columns;
    Needs needs{
        .invocations = threads(),
        .sharedBytes = slabs * (m + n) * k * (InHalves ? 2 : 4) + (split > 1 ? 16 * threads() : 0),
        .registers = 24 + (InHalves ? cell * 3 / 2 : cell) + rows + columns + 16 * fetches(),
        .code = 16 * fetches() * work.operandCode + cell * (k / split / kLanes + work.storeCode),
        .longest = work.innerSteps(k)};
    if (InHalves)
      needs.features.insert(format::kShaderFloat16);
    return needs;
  }

  double cost(const Work &work) const {
    return costOfTile(tile(), work, needs(work), work.rates().floatProducts, 4, {.work = 0.7});
  }

  Recipe recipe(const Work &work) const {
    Recipe recipe{{"outer_product.glsl"},
                  constantsOfTile(tile(), work),
                  InHalves ? OperandForm::FloatsToNarrow : OperandForm::Floats};
    recipe.constants.insert(recipe.constants.end(), {{"QUADS_M", rows / kLanes},
                                                     {"QUADS_N", columns / kLanes},
                                                     {"SLABS_KEPT", slabs},
                                                     {"SPLIT_K", split},
                                                     {"IN_HALVES", InHalves ? 1 : 0}});
    return recipe;
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return tilesIn(positions, m, n);
  }
};
const Registration<OuterTiles<false>> kOuterTiles;
const Registration<OuterTiles<true>> kOuterHalfTiles;

} // namespace
} // namespace pumice::schedule
