// A workgroup for each query, as in decoding, where a tile would be nearly empty.
#include "Families/Attention.h"

namespace pumice::schedule {
namespace {

struct SingleQueryAttention {
  static constexpr KernelKind kKernel = KernelKind::Attention;
  static constexpr std::string_view kName = "single-query";
  static constexpr std::array kParameters = {"threads", "parts"};
  int64_t threads;
  /// Invocations that share a key.
  int64_t parts;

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
      all.push_back({threads, parts});
    return all;
  }

  Needs needs(const Work &work) const {
    AttentionSizes sizes(work);
    int64_t depth = groupsOf(sizes.depth, kLanes * parts),
            features = groupsOf(sizes.features, kLanes * parts);
    return withShuffles({.invocations = threads,
                         .sharedBytes = threads / work.target.subgroupSize *
                                        (8 + groupsOf(sizes.features, kLanes) * 16),
                         .registers = 28 + 4 * depth + 20 * features,
                         .code = kLanes * ((depth + features) * work.operandCode + work.storeCode),
                         .longest = mostKeyBlocks(work, keysAtOnce())},
                        work.target);
  }

  double cost(const Work &work) const {
    double turns = std::ceil(real(work.batch * work.rows) / work.units());
    AttentionSizes sizes(work);
    double rounds = real(groupsOf(sizes.keys, keysAtOnce()));
    // Each query reads all its keys and values for itself.
    double bytes =
        turns * real(sizes.keys * (sizes.depth + sizes.features)) * (work.fragment ? 2 : 4);
    return std::hypot(std::ceil(turns / work.resident(needs(work))) * (1 + rounds) *
                          work.rates().memoryLatency,
                      bytes / work.rates().cacheBytes) +
           turns * rounds * real(threads) * real(needs(work).code) / 4 / work.rates().lanes;
  }

  Recipe recipe(const Work & /*work*/) const {
    return {{"attention_finish.glsl", "attention_single.glsl"}, {{"PARTS", parts}}};
  }

  static Expr workgroups(const Work & /*work*/, const Positions &positions) {
    return queryTilesIn(positions, 1);
  }
};
const Registration<SingleQueryAttention> kSingleQueryAttention;

} // namespace
} // namespace pumice::schedule
