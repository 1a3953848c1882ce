// Attention whose subgroups keep their scores in fragments of a known order.
#include "Families/Attention.h"
#include "Families/Fragments.h"
#include "Families/Tiles.h"

namespace pumice::schedule {
namespace {

struct FragmentAttention {
  static constexpr KernelKind kKernel = KernelKind::Attention;
  static constexpr std::string_view kName = "fragment-attention";
  static constexpr std::array kParameters = {"queries", "keys", "rows", "split"};
  /// A workgroup's queries, and the keys that a subgroup takes at a time.
  int64_t queries, keys;
  /// Into how many parts subgroups divide the queries, and the keys.
  int64_t rows, split;

  int64_t threads() const { return rows * split * kFragmentLanes; }
  int64_t fragmentsM() const { return queries / rows / kFragmentSide; }
  int64_t fragmentsN() const { return keys / kFragmentSide; }
  static int64_t depthBlocks(const Work &work) { return groupsOf(AttentionSizes(work).depth, 32); }
  static int64_t featureBlocks(const Work &work) {
    return groupsOf(AttentionSizes(work).features, 64);
  }
  Turns turns(const Work &work) const {
    return {split, 8 * fragmentsM() * featureBlocks(work), threads()};
  }

  static std::vector<FragmentAttention> candidates(const Work &work) {
    std::vector<FragmentAttention> all;
    if (!hasQuadFragments(work) || hasFewQueries(work) || depthBlocks(work) == 0 ||
        featureBlocks(work) == 0)
      return all;
    for (int64_t own : {16, 32})
      for (int64_t keys : {16, 32, 64})
        for (int64_t rows = 1; rows <= kMostSubgroups; rows *= 2)
          for (int64_t split = rows == 1 ? 2 : 1; rows * split <= kMostSubgroups; split *= 2)
            all.push_back({own * rows, keys, rows, split});
    return all;
  }

  /// Those of keys and values, for each block.
  int64_t chunks(const Work &work) const {
    return fragmentsN() * (2 * depthBlocks(work) + 4 * featureBlocks(work));
  }

  Needs needs(const Work &work) const {
    int64_t scores = 2 * fragmentsM() * fragmentsN(), held = 2 * fragmentsM() * depthBlocks(work);
    return withQuadFragments(
        {.invocations = threads(),
         .sharedBytes = turns(work).sharedVectors() * 16 + (split > 1 ? split * queries * 8 : 0),
         .registers = 32 + 4 * (chunks(work) + held + scores + turns(work).vectors),
         .code = (chunks(work) / 2 + scores) * work.operandCode + kLanes * work.storeCode,
         .longest = mostKeyBlocks(work, keys * split)},
        work.target);
  }

  double cost(const Work &work) const {
    constexpr double kScoreCode = 5, kFinishCode = 50;
    const FragmentRates &rates = work.rates().fragments;
    Turns shared = turns(work);
    double loads = real(chunks(work)), perOperation = kFragmentLanes / work.rates().lanes;
    double operations =
        real(8 * fragmentsM() * fragmentsN()) * kScoreCode + 4 * (real(shared.vectors) + loads);
    double products = loads * real(fragmentsM() * kFragmentSide * kFragmentSide * kFragmentSide);
    double block = std::hypot(loads * kChunkBytes / rates.fetch, products / rates.products) +
                   operations * perOperation;
    double blocks = real(groupsOf(AttentionSizes(work).keys, keys * split));
    double finishing = real(shared.ownVectors()) * kFinishCode +
                       (split > 1 ? real(4 * shared.vectors * split) : 0);
    // The loads of a block are asked for during the one before.
    return costOfSubgroups(work, needs(work), shared,
                           real(work.batch * groupsOf(work.rows, queries)),
                           {.loopTime = blocks * block,
                            .finishTime = finishing * perOperation,
                            .loopWaits = (1 + blocks / 2) * rates.latency,
                            .finishWaits = 0,
                            .code = (operations + finishing) / 2},
                           0);
  }

  Recipe recipe(const Work &work) const {
    Recipe recipe{
        {"attention_finish.glsl", "fragments.glsl", "fragment_turns.glsl",
         "fragment_attention.glsl"},
        {{"TILE_QUERIES", queries},
         {"FRAGMENTS_M", fragmentsM()},
         {"FRAGMENTS_N", fragmentsN()},
         flag("WHOLE_KEYS", provablyDivisible(work.kernel.get<prim::Attention>().keys, keys))},
        OperandForm::Halves};
    return turns(work).withConstants(std::move(recipe), turns(work).sharedVectors());
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return queryTilesIn(positions, queries);
  }
};
const Registration<FragmentAttention> kFragmentAttention;

} // namespace
} // namespace pumice::schedule
