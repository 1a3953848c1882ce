// Attention on cooperative matrices that span the workgroup, which keep the scores in registers.
#include "Families/Attention.h"
#include "Families/Tiles.h"

namespace pumice::schedule {
namespace {

struct WideAttention {
  static constexpr KernelKind kKernel = KernelKind::Attention;
  static constexpr std::string_view kName = "wide-attention";
  static constexpr std::array kParameters = {"queries", "keys", "threads"};
  int64_t queries, keys, threads;

  static int64_t featuresOf(const Work &work) {
    return std::max<int64_t>(powerOfTwoAbove(AttentionSizes(work).features), 32);
  }

  static std::vector<WideAttention> candidates(const Work &work) {
    AttentionSizes sizes(work);
    if (!work.isStrided || hasFewQueries(work) || sizes.features > 128 || sizes.depth > 128)
      return {};
    if (sizes.features > 64)
      return {{128, 64, 256}, {64, 64, 128}, {32, 64, 128}};
    return {{128, 64, 256}, {128, 128, 256}, {64, 64, 128}, {64, 128, 128}, {32, 128, 128}};
  }

  Needs needs(const Work &work) const {
    return withWideMatrices({.invocations = threads,
                             .sharedBytes = wideBandBytes(queries, featuresOf(work)) + queries * 4,
                             .registers = std::min<int64_t>(
                                 48 + queries * (2 * keys + featuresOf(work)) / threads, 255),
                             .code = work.operandCode + kLanes * work.storeCode,
                             .longest = mostKeyBlocks(work, keys)},
                            work.target);
  }

  double cost(const Work &work) const {
    const ProductRates &rates = work.rates().matrixProducts;
    // Below this many queries for each subgroup, the scores pass through shared memory.
    constexpr int64_t kQueriesInRegisters = 16;
    bool keepsScores = queries * work.target.subgroupSize >= kQueriesInRegisters * threads;
    // The driver takes a while to fill its pipeline, in each workgroup.
    double turns = std::ceil(real(work.batch * groupsOf(work.rows, queries)) / work.units());
    return costOfBlocks(work, needs(work), queries, keys, rates, keepsScores ? 10 : 30, 0) +
           work.rates().wideStart * turns * rates.start;
  }

  Recipe recipe(const Work &work) const {
    AttentionSizes sizes(work);
    int64_t features = featuresOf(work);
    return {{"attention_limit.glsl", "wide_results.glsl", "wide_attention.glsl"},
            {{"TILE_QUERIES", queries},
             {"TILE_M", queries},
             {"TILE_N", features},
             {"TILE_KEYS", keys},
             {"TILE_DEPTH", groupsOf(sizes.depth, 16) * 16},
             {"BAND_ROWS", wideBandRows(queries, features)},
             flag("WHOLE_ROWS", provablyDivisible(work.kernel.rows.count(), queries)),
             flag("WHOLE_COLUMNS", features == sizes.features)},
            OperandForm::Strided,
            true};
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return queryTilesIn(positions, queries);
  }
};
const Registration<WideAttention> kWideAttention;

} // namespace
} // namespace pumice::schedule
