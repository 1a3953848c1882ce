// Scan and sort, in which `parts` invocations share a row through shared memory.
#include "Family.h"

#include "pumice/IR/Ordering.h"

namespace pumice::schedule {
namespace {

struct SharedRows {
  static constexpr std::array kParameters = {"parts", "threads"};
  int64_t parts, threads;

  /// A row has `items` for its invocations to take.
  template <class Kind> static std::vector<Kind> sharing(const Work &work, int64_t items) {
    std::vector<Kind> all;
    int64_t largest = largestWorkgroup(work.target);
    for (int64_t parts = 1; parts <= std::min(powerOfTwoAbove(items), largest); parts *= 2)
      for (int64_t threads = parts; threads <= std::min(std::max<int64_t>(parts, 128), largest);
           threads *= 2)
        all.push_back({{parts, threads}});
    return all;
  }

  /// A workgroup takes `rounds` of so many `operations`, each followed by a barrier.
  double costOfRounds(const Work &work, const Needs &needs, double rounds, double operations,
                      double waits) const {
    const Rates &rates = work.rates();
    double turns = std::ceil(real(groupsOf(work.rows, threads / parts)) / work.units());
    double issuing =
        turns * real(std::max<int64_t>(threads, 32)) * rounds * operations / rates.lanes;
    double alone = rounds * (rates.barrier + 4 * operations) + waits * rates.memoryLatency;
    return std::hypot(issuing, std::ceil(turns / work.resident(needs)) * alone) +
           turns * rates.workgroupStart;
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return ceilDiv(positions.rows, threads / parts) * min(positions.columns, 1);
  }
};

struct ScanRows : SharedRows {
  static constexpr KernelKind kKernel = KernelKind::Scan;
  static constexpr std::string_view kName = "scan";

  static std::vector<ScanRows> candidates(const Work &work) {
    return sharing<ScanRows>(
        work, groupsOf(std::min<int64_t>(work.step.mostPositions.value_or(INT32_MAX), INT32_MAX),
                       kLanes));
  }

  Needs needs(const Work &work) const {
    // With no bound, a row may be as long as any.
    int64_t longest = work.step.mostPositions.value_or(work.target.stepBudget * 64);
    return {threads, threads * 8, 32, kLanes * (work.operandCode + work.storeCode),
            mostSteps(longest, kLanes * parts) * std::bit_width(static_cast<uint64_t>(parts))};
  }

  double cost(const Work &work) const {
    double stretches = real(groupsOf(work.inner, kLanes * parts));
    return costOfRounds(work, needs(work), stretches * (2 * std::log2(parts) + 8), 4,
                        stretches * (parts < 8 ? 2 : 1));
  }

  Recipe recipe(const Work &work) const {
    return {{"scan.glsl"}, {{"PARTS", parts}, {"INNER", work.kernel.inner.count()}}};
  }
};
const Registration<ScanRows> kScanRows;

struct SortRows : SharedRows {
  static constexpr KernelKind kKernel = KernelKind::Sort;
  static constexpr std::string_view kName = "sort";

  static int64_t capacity(const Work &work) {
    return powerOfTwoAbove(
        std::clamp<int64_t>(work.step.mostPositions.value_or(INT32_MAX), kLanes, INT32_MAX));
  }
  static double stagesFor(int64_t length) { return std::log2(2 * length) * std::log2(length) / 2; }
  static std::vector<SortRows> candidates(const Work &work) {
    return sharing<SortRows>(work, capacity(work) / 2);
  }

  Needs needs(const Work &work) const {
    int64_t entryBytes = byteSize(sortingKey(work.kernel.get<prim::Sort>().key, false).type()) + 4;
    return {threads, threads / parts * capacity(work) * entryBytes, 32,
            work.operandCode + kLanes * work.storeCode,
            std::llround(stagesFor(capacity(work))) * groupsOf(capacity(work), 2 * parts)};
  }

  double cost(const Work &work) const {
    int64_t length = powerOfTwoAbove(work.inner);
    double pairs = real(groupsOf(length, 2 * parts));
    return costOfRounds(work, needs(work), 1 + stagesFor(length), 20 * pairs, 2 * pairs);
  }

  Recipe recipe(const Work &work) const {
    return {
        {"sort.glsl"},
        {{"PARTS", parts}, {"CAPACITY", capacity(work)}, {"LENGTH", work.kernel.inner.count()}}};
  }
};
const Registration<SortRows> kSortRows;

} // namespace
} // namespace pumice::schedule
