// For a query or two, as in decoding, where a tile would be nearly empty.
#include "Families/Attention.h"

namespace pumice::schedule {
namespace {

constexpr int64_t kMostHeads = 8;

struct SingleQueryAttention {
  static constexpr KernelKind kKernel = KernelKind::Attention;
  static constexpr std::string_view kName = "single-query";
  static constexpr std::array kParameters = {"threads", "parts", "heads"};
  int64_t threads;
  /// Invocations that share a key.
  int64_t parts;
  /// The rows that a workgroup takes, which are those of the heads that share its keys.
  int64_t heads;

  int64_t keysAtOnce() const { return threads / parts * kLanes; }

  static std::vector<SingleQueryAttention> candidates(const Work &work) {
    std::vector<SingleQueryAttention> all;
    if (!hasShuffles(work.target) || !hasFewQueries(work))
      return all;
    // Two vectors to each invocation of a team.
    AttentionSizes sizes(work);
    int64_t subgroup = work.target.subgroupSize;
    int64_t parts = std::min(
        powerOfTwoAbove(groupsOf(std::max(sizes.depth, sizes.features), 2 * kLanes)), subgroup);
    for (int64_t threads = std::max(32 * parts, subgroup); threads >= subgroup; threads /= 2)
      for (int64_t heads = 1; heads <= std::min(work.rows, kMostHeads); ++heads)
        if (work.rows % heads == 0)
          all.push_back({threads, parts, heads});
    return all;
  }

  Needs needs(const Work &work) const {
    AttentionSizes sizes(work);
    int64_t depth = groupsOf(sizes.depth, kLanes * parts),
            features = groupsOf(sizes.features, kLanes * parts);
    return withShuffles(
        {.invocations = threads,
         .sharedBytes = heads * threads / work.target.subgroupSize *
                        (8 + groupsOf(sizes.features, kLanes) * 16),
         .registers = 26 + 16 * features + (heads > 1 ? 16 * depth : 0) +
                      heads * (2 + 4 * (depth + features)),
         .code = kLanes * ((depth + features + heads - 1) * work.operandCode + work.storeCode),
         .longest = mostKeyBlocks(work, keysAtOnce())},
        work.target);
  }

  double cost(const Work &work) const {
    double turns = std::ceil(real(work.batch * work.rows / heads) / work.units());
    AttentionSizes sizes(work);
    double rounds = real(groupsOf(sizes.keys, keysAtOnce()));
    double bytes =
        turns * real(sizes.keys * (sizes.depth + sizes.features)) * (work.fragment ? 2 : 4);
    // In a round, for each head: two products, and the weights of four keys.
    constexpr int64_t kWeighingCode = 80;
    double operations =
        real(heads * (kWeighingCode + kLanes * groupsOf(sizes.depth + sizes.features, parts)));
    double alone = (1 + rounds) * (work.rates().memoryLatency + 2 * operations);
    return std::hypot(std::ceil(turns / work.resident(needs(work))) * alone,
                      bytes / work.rates().cacheBytes,
                      turns * rounds * real(threads) * operations / work.rates().lanes);
  }

  Recipe recipe(const Work & /*work*/) const {
    return {{"attention_finish.glsl", "attention_single.glsl"},
            {{"PARTS", parts}, {"QUERIES", heads}}};
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return queryTilesIn(positions, heads);
  }
};
const Registration<SingleQueryAttention> kSingleQueryAttention;

} // namespace
} // namespace pumice::schedule
