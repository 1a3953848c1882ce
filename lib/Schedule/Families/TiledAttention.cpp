// Attention for a tile of queries, with its operands and scores in shared memory.
#include "Families/Attention.h"

namespace pumice::schedule {
namespace {

template <bool OnMatrices> struct TiledAttention {
  static constexpr KernelKind kKernel = KernelKind::Attention;
  static constexpr std::string_view kName = OnMatrices ? "matrix-attention" : "vector-attention";
  static constexpr std::array kParameters = {"queries", "keys", "threads"};
  int64_t queries, keys, threads;

  /// In chunks: eight halves on cooperative matrices, and otherwise four floats.
  struct Chunks {
    int64_t depth, features;
  };
  static MatrixShape fragmentOf(const Work &work) {
    return OnMatrices && work.fragment ? *work.fragment : MatrixShape{4, 4, 4};
  }
  static Chunks chunksOf(const Work &work) {
    AttentionSizes sizes(work);
    MatrixShape fragment = fragmentOf(work);
    int64_t chunk = OnMatrices ? 8 : 4;
    return {groupsOf(sizes.depth, fragment.k) * fragment.k / chunk,
            groupsOf(sizes.features, fragment.n) * fragment.n / chunk};
  }
  int64_t resultPitch(const Work &work) const {
    return std::max(keys, chunksOf(work).features * 8) / 4 + 2;
  }
  bool shuffles(const Work &work) const {
    int64_t subgroup = work.target.subgroupSize;
    return hasShuffles(work.target) && threads / queries <= subgroup && threads % subgroup == 0;
  }

  static std::vector<TiledAttention> candidates(const Work &work) {
    std::vector<TiledAttention> all;
    if (OnMatrices && !work.fragment)
      return all;
    MatrixShape fragment = fragmentOf(work);
    int64_t most = OnMatrices
                       ? std::min(largestWorkgroup(work.target), 8 * work.target.subgroupSize)
                       : largestWorkgroup(work.target);
    for (int64_t queries = fragment.m; queries <= 64; queries *= 2)
      for (int64_t keys = std::max(fragment.n, fragment.k); keys <= (OnMatrices ? 128 : 64);
           keys *= 2)
        for (int64_t
                 threads = std::min(most, queries * (OnMatrices ? work.target.subgroupSize : 16)),
                 tried = 0;
             threads >= queries && tried < 2; threads /= 2, ++tried)
          all.push_back({queries, keys, threads});
    return all;
  }

  Needs needs(const Work &work) const {
    auto [depth, features] = chunksOf(work);
    int64_t operands = ((queries + keys) * (depth + 1) + keys * (features + 1)) * 16;
    int64_t products =
        OnMatrices ? queries * ((keys / 4 + 2) * 8 + resultPitch(work) * 16) : queries * keys * 4;
    int64_t parts = threads / queries,
            fetches = groupsOf(keys * depth, threads) + groupsOf(keys * features, threads);
    int64_t scores = groupsOf(keys / 4, parts),
            sums = groupsOf(groupsOf(AttentionSizes(work).features, 4), parts);
    Needs needs{.invocations = threads,
                .sharedBytes = operands + products + (threads + queries) * 4,
                .registers = 32 + 4 * (fetches + scores + sums),
                .code = (fetches + 4 * scores) * work.operandCode + sums * kLanes * work.storeCode,
                .longest = mostKeyBlocks(work, keys)};
    if (OnMatrices)
      return withMatrices(std::move(needs), work.target, fragmentOf(work));
    return shuffles(work) ? withShuffles(std::move(needs), work.target) : needs;
  }

  double cost(const Work &work) const {
    // Without matrices, each product of four reads shared memory.
    ProductRates rates = OnMatrices ? work.rates().matrixProducts : work.rates().floatProducts;
    rates.products /= OnMatrices ? 2 : 3;
    return work.rates().tiledAttention *
           costOfBlocks(work, needs(work), queries, keys, rates, 24, shuffles(work) ? 4 : 8);
  }

  Recipe recipe(const Work &work) const {
    auto [depth, features] = chunksOf(work);
    return {{"attention_limit.glsl", "attention_finish.glsl",
             OnMatrices ? "attention_matrices.glsl" : "attention_vectors.glsl", "attention.glsl"},
            {{"TILE_QUERIES", queries},
             {"TILE_KEYS", keys},
             {"PARTS", threads / queries},
             {"SHUFFLES", shuffles(work) ? 1 : 0},
             {"DEPTH_CHUNKS", depth},
             {"DEPTH_PITCH", depth + 1},
             {"FEATURE_CHUNKS", features},
             {"FEATURE_PITCH", features + 1},
             {"RESULT_PITCH", resultPitch(work)},
             {"KEY_FETCHES", groupsOf(keys * depth, threads)},
             {"VALUE_FETCHES", groupsOf(keys * features, threads)}},
            OnMatrices ? OperandForm::Halves : OperandForm::Floats};
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return queryTilesIn(positions, queries);
  }
};
const Registration<TiledAttention<false>> kVectorAttention;
const Registration<TiledAttention<true>> kMatrixAttention;

} // namespace
} // namespace pumice::schedule
