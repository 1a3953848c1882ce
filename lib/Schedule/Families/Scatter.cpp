// Updates that could meet are applied by one invocation, in PyTorch's order, so that sums repeat
// exactly. Where the order cannot matter, atomic operations apply all at once.
#include "Family.h"

#include "pumice/IR/Ramps.h"

namespace pumice::schedule {
namespace {

int64_t scatterThreads(const Work &work) {
  return std::min<int64_t>(64, largestWorkgroup(work.target));
}

struct OrderedScatter {
  static constexpr KernelKind kKernel = KernelKind::Scatter;
  static constexpr std::string_view kName = "ordered";
  static constexpr std::array kParameters = {"lanes"};
  int64_t lanes;

  /// Whether the last of the rows runs along whole vectors, which it simply replaces.
  static bool replacesVectors(const Work &work) {
    const Kernel &kernel = work.kernel;
    const auto &scatter = kernel.get<prim::Scatter>();
    const std::vector<unsigned> &order = work.fused.tensors.at(kernel.members[0]).order;
    if (scatter.combine != Combine::Replace || order.empty() || kernel.rows.variables.empty() ||
        work.isWindowed)
      return false;
    Expr along = kernel.rows.variables.back(),
         extent = work.graph[kernel.members[0]].shape[order.back()];
    auto usesIt = [&](Scalar body) { return body.uses(along->number); };
    return scatter.destinationIndex()[order.back()] == along && along->operands[0] == extent &&
           provablyDivisible(extent, kLanes) && !usesIt(scatter.mask) &&
           std::ranges::count_if(scatter.destination, usesIt) == 1;
  }

  static std::vector<OrderedScatter> candidates(const Work &work) {
    return replacesVectors(work) ? std::vector<OrderedScatter>{{kLanes}, {1}}
                                 : std::vector<OrderedScatter>{{1}};
  }

  Needs needs(const Work &work) const {
    return {scatterThreads(work), 0, 32, lanes * work.operandCode,
            std::min<int64_t>(work.step.mostPositions.value_or(INT32_MAX), INT32_MAX)};
  }

  double cost(const Work &work) const {
    double turns = real(work.rows) / real(lanes) / (work.units() * work.rates().unitInvocations);
    return real(work.inner) * (1 + turns) * work.rates().memoryLatency;
  }

  Recipe recipe(const Work & /*work*/) const { return {.loops = {.rowLanes = lanes}}; }

  Expr workgroups(const Work &work, const Positions &positions) const {
    return ceilDiv(positions.rows, scatterThreads(work) * lanes);
  }
};
const Registration<OrderedScatter> kOrderedScatter;

struct AtomicScatter {
  static constexpr KernelKind kKernel = KernelKind::Scatter;
  static constexpr std::string_view kName = "atomic";
  static constexpr std::array kParameters = {"threads"};
  int64_t threads;

  static std::vector<AtomicScatter> candidates(const Work &work) {
    if (work.kernel.inner.variables.empty() ||
        !combinesAtomically(work.kernel.get<prim::Scatter>().combine,
                            work.graph[work.kernel.members[0]].dtype))
      return {};
    return {{scatterThreads(work)}};
  }

  Needs needs(const Work &work) const { return {threads, 0, 32, work.operandCode, 1}; }

  static double cost(const Work &work) {
    return (1 +
            real(work.rows) * real(work.inner) / (work.units() * work.rates().unitInvocations)) *
           work.rates().memoryLatency;
  }

  static Recipe recipe(const Work & /*work*/) { return {.isAtomic = true}; }

  Expr workgroups(const Work &work, const Positions &positions) const {
    return ceilDiv(positions.rows * work.kernel.inner.count(), threads);
  }
};
const Registration<AtomicScatter> kAtomicScatter;

} // namespace
} // namespace pumice::schedule
