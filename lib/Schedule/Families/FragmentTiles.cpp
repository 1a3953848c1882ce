// A product of halves whose operands are loaded straight into fragments of a known order.
#include "Families/Fragments.h"
#include "Families/Tiles.h"

namespace pumice::schedule {
namespace {

constexpr int64_t kBlock = 32;
/// A subgroup's sums take eight registers for each.
constexpr int64_t kMostFragments = 16;

bool slides(const Work &work) { return work.kernel.inner.variables.size() > 1; }

/// Whether both operands run in whole chunks along an inner axis of a known length.
bool loadsInChunks(const Work &work) {
  const Kernel &kernel = work.kernel;
  return !kernel.rows.vectorized && !kernel.rhsAlongColumns &&
         kernel.inner.count().constant().value_or(0) > 0 &&
         (!slides(work) || provablyDivisible(kernel.inner.variables.back()->operands[0], 8));
}

/// The operations for a chunk of an operand, besides its load.
double conversionCode(const Work &work, Scalar operand) {
  bool isHalves = operand.op() == ScalarOp::Load &&
                  work.fused.tensors.at(operand->tensor).element == DType::F16;
  return isHalves ? 0 : work.rates().fragments.conversionCode;
}

struct FragmentTiles {
  static constexpr KernelKind kKernel = KernelKind::Product;
  static constexpr std::string_view kName = "fragments";
  static constexpr std::array kParameters = {"m",     "n",     "rows",  "columns",
                                             "split", "ahead", "staged"};
  int64_t m, n, rows, columns, split;
  /// By how many blocks of 32 terms the loads run ahead.
  int64_t ahead;
  /// Whether the left operand passes through shared memory.
  int64_t staged;

  int64_t threads() const { return rows * columns * split * kFragmentLanes; }
  int64_t fragmentsM() const { return m / rows / kFragmentSide; }
  int64_t fragmentsN() const { return n / columns / kFragmentSide; }
  int64_t sets() const { return std::max<int64_t>(ahead, 1); }
  /// Those of one subgroup, padded to whole rounds.
  int64_t blocks(const Work &work) const {
    return groupsOf(work.inner, kBlock * split * sets()) * sets();
  }
  Turns turns() const { return {split, 2 * fragmentsM() * fragmentsN(), threads()}; }
  int64_t sharedVectors() const {
    return std::max(staged != 0 ? 2 * split * m / kFragmentSide * sets() * 68 : 0,
                    turns().sharedVectors());
  }
  /// Pairs of chunks that an invocation loads in a round.
  int64_t lhsLoads() const {
    return staged != 0 ? groupsOf(2 * split * m * sets(), threads()) : sets() * fragmentsM();
  }

  int64_t registers(const Work &work) const {
    int64_t windows = !slides(work) ? 0 : staged != 0 ? lhsLoads() : fragmentsM();
    return (staged != 0 ? 56 : 24) + 4 * windows +
           8 * (fragmentsM() * fragmentsN() + lhsLoads() + sets() * fragmentsN());
  }

  static std::vector<FragmentTiles> divisions() {
    std::vector<FragmentTiles> all;
    for (int64_t down : {1, 2, 3, 4, 6, 8})
      for (int64_t across = 1; across <= 4 && down * across <= kMostFragments; ++across)
        for (int64_t rows = 1; rows <= kMostSubgroups; rows *= 2)
          for (int64_t columns = 1; rows * columns <= kMostSubgroups; columns *= 2)
            for (int64_t split = rows * columns == 1 ? 2 : 1;
                 rows * columns * split <= kMostSubgroups; split *= 2)
              all.push_back({down * rows * kFragmentSide, across * columns * kFragmentSide, rows,
                             columns, split, 0, 0});
    return all;
  }

  /// Each fragment that comes through shared memory should be multiplied more than once.
  bool gainsByStaging() const { return columns > rows && fragmentsN() > 1; }

  /// Whether it would mostly multiply padding, or its sums would not fit the registers.
  bool isHopeless(const Work &work) const {
    return m > std::max(2 * work.rows, kFragmentSide) ||
           n > std::max(2 * work.columns, kFragmentSide) ||
           registers(work) > work.target.registerBudget;
  }

  static std::vector<FragmentTiles> candidates(const Work &work) {
    std::vector<FragmentTiles> all;
    if (!hasQuadFragments(work) || !loadsInChunks(work))
      return all;
    for (FragmentTiles each : divisions())
      for (each.staged = 0; each.staged <= (each.gainsByStaging() ? 1 : 0); ++each.staged)
        for (each.ahead = each.staged; each.ahead <= (each.staged != 0 ? 2 : 4); ++each.ahead)
          if (!each.isHopeless(work))
            all.push_back(each);
    return all;
  }

  Needs ownNeeds(const Work &work) const {
    return {.invocations = threads(),
            .sharedBytes = sharedVectors() * 16,
            .registers = registers(work),
            .code = 2 * (lhsLoads() + sets() * fragmentsN()) * work.operandCode +
                    kLanes * work.storeCode,
            .longest = blocks(work)};
  }
  Needs needs(const Work &work) const { return withQuadFragments(ownNeeds(work), work.target); }

  double cost(const Work &work) const {
    const FragmentRates &rates = work.rates().fragments;
    const auto &sum = work.kernel.get<prim::Contraction>();
    double lhsChunks = 2 * real(lhsLoads()) / real(sets()), rhsChunks = 2 * real(fragmentsN());
    double fragments = real(fragmentsM() * fragmentsN());
    double operations =
        lhsChunks * (conversionCode(work, sum.lhs) + (slides(work) ? rates.windowCode : 0)) +
        rhsChunks * conversionCode(work, sum.rhs);
    double moving =
        kChunkBytes * ((lhsChunks + rhsChunks) / rates.fetch +
                       real(staged) * (lhsChunks + 2 * real(fragmentsM())) / rates.shared);
    double block =
        std::hypot(moving, fragments * kFragmentSide * kFragmentSide * kBlock / rates.products) +
        operations * kFragmentLanes / work.rates().lanes;

    Needs own = ownNeeds(work);
    double workgroups =
        real(work.batch) * real(groupsOf(work.rows, m)) * real(groupsOf(work.columns, n));
    double rounds = real(blocks(work)) / real(sets()), finished = real(turns().ownVectors());
    // While one workgroup hands on its loads, another can multiply.
    double staging = real(staged) * rates.stagingLatency * kFragmentLanes / real(threads()) /
                     std::min(work.resident(own), std::ceil(workgroups / work.units()));
    block *= staged != 0 && split == 1 && work.resident(own) == 1 ? rates.soleStaging : 1;
    int64_t copies = staged != 0  ? ahead * ahead
                     : rounds > 1 ? std::max<int64_t>(2 * ahead, 1)
                                  : sets();
    SubgroupWork each{.loopTime = real(blocks(work)) * block + rounds * staging,
                      .finishTime = finished * real(4 + work.storeCode) * kLanes * kFragmentLanes /
                                    work.rates().lanes,
                      .loopWaits = rounds * rates.latency,
                      .finishWaits = std::ceil(finished / 8) * rates.resultLatency,
                      .code =
                          real(copies) * (4 * (fragments + lhsChunks + rhsChunks) + operations) +
                          2 * finished * real(4 + work.storeCode)};

    // Neighbouring windows find most of their pixels in the unit's cache.
    double tile = (real(m) / (slides(work) ? 3 : 1) + real(n)) * real(work.inner) * 2;
    double touched =
        real(work.columns) * (real(work.inner) + real(work.batch) * real(work.rows)) * 2;
    return costOfSubgroups(
        work, own, turns(), workgroups, each,
        std::hypot(workgroups * tile / rates.deviceFetch, touched / rates.memory) / work.units());
  }

  Recipe recipe(const Work &work) const {
    Recipe recipe{{"fragments.glsl", "fragment_turns.glsl", "fragment_product.glsl"},
                  constantsOfTile({m, n, kBlock, rows, columns, split, 1}, work),
                  OperandForm::Halves,
                  true};
    recipe.constants.insert(recipe.constants.end(), {{"GROUPS_M", rows},
                                                     {"GROUPS_N", columns},
                                                     {"BLOCKS", blocks(work)},
                                                     {"AHEAD", ahead},
                                                     {"STAGES_LHS", staged}});
    return turns().withConstants(std::move(recipe), sharedVectors());
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return tilesIn(positions, m, n);
  }
};
const Registration<FragmentTiles> kFragmentTiles;

} // namespace

} // namespace pumice::schedule
