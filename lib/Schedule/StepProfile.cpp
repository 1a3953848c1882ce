#include "Family.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Levels.h"
#include "pumice/IR/Rewrite.h"

namespace pumice::schedule {
namespace {

/// An address, its bounds, the load and its unpacking.
constexpr int64_t kCodeOfLoad = 5;
/// Choosing one lane of a vector by a number that is not constant.
constexpr int64_t kCodeOfPick = 4;

/// Whether the lanes reach different vectors: along an axis that is not packed, by a division or
/// through another load.
bool isScattered(Scalar load, const Storage &storage, uint64_t laneVariables) {
  for (unsigned axis = 0; axis < load->index.size(); ++axis) {
    Scalar position = Scalar::of(load->index[axis], DType::I32);
    if ((position->variables & laneVariables) != 0 &&
        (storage.order.empty() || axis != storage.order.back() ||
         indexDepth(std::span(&position, 1)) > 0))
      return true;
  }
  return false;
}

/// The operations of `bodies` for each lane, and for each vector of lanes.
std::pair<int64_t, int64_t> codeOf(std::span<const Scalar> bodies, const FusedGraph &fused,
                                   uint64_t laneVariables) {
  int64_t perLane = 0, perVector = 0;
  forEachPart(bodies, [&](Scalar part) {
    if (part.op() == ScalarOp::Constant || part.op() == ScalarOp::Partial)
      return;
    int64_t indexing = 0;
    for (Expr position : part->index)
      indexing += position.kind() == ExprKind::Variable || position.isUniform() ? 0 : 1;
    if (part.op() != ScalarOp::Load) {
      ((part->variables & laneVariables) != 0 || part->variables == 0 ? perLane : perVector) +=
          1 + indexing;
      return;
    }
    const Storage &storage = fused.tensors.at(part->tensor);
    if (!isScattered(part, storage, laneVariables))
      perVector += kCodeOfLoad + indexing;
    else
      perLane += kCodeOfLoad + indexing +
                 (storage.texture || byteSize(storage.element) < 4 ? kCodeOfPick : 0);
  });
  return {perLane, perVector};
}

/// Adds what quantized weights take, and leaves in `bodies` the factors beside them. Returns the
/// operations for each lane.
int64_t takeLevels(const Kernel &kernel, const FusedGraph &fused, const Graph &graph,
                   std::vector<Scalar> &bodies, StepProfile &step) {
  int64_t laneCode = 0;
  for (size_t number = 0; number < kernel.reductions.size(); ++number) {
    std::optional<ScaledLevel> term = asScaledLevel(bodies[number]);
    if (!term || kernel.reductions[number].combine != Combine::Sum)
      continue;
    Expr along = kernel.inner.variables.back();
    double widest = 0;
    for (Scalar load : loadsOf(bodies[number])) {
      const Storage &storage = fused.tensors.at(load->tensor);
      if (std::ranges::count(loadsOf(term->factor), load) > 0 || storage.order.empty() ||
          !load->index[storage.order.back()].uses(along->number))
        continue;
      // Several positions share a byte, or a scale.
      double bytes = real(byteSize(storage.element) *
                          typicalValue(graph[load->tensor].shape[storage.order.back()])) /
                     real(std::max<int64_t>(typicalValue(along->operands[0]), 1));
      step.bytes += bytes;
      widest = std::max(widest, bytes);
    }
    laneCode += 1 + 2 * std::ssize(loadsOf(term->level));
    step.rowCode += (term->offset ? 2 : 1) * (kCodeOfLoad + kCodeOfPick + 1);
    step.levelsInLoad = widest > 0.75 ? 16 : 32;
    step.narrowest = 1;
    bodies[number] = term->factor;
  }
  return laneCode;
}

/// Splits the kernel's repeated `bodies` by pass. Each store counts as one.
std::vector<std::span<const Scalar>> passesOver(const Kernel &kernel,
                                                std::span<const Scalar> bodies) {
  std::vector<size_t> counts = kernel.reductionsInPasses();
  counts.insert(counts.end(), bodies.size() - kernel.reductions.size(), 1);
  std::vector<std::span<const Scalar>> passes;
  for (size_t count : counts) {
    passes.push_back(bodies.first(count));
    bodies = bodies.subspan(count);
  }
  return passes;
}

} // namespace

StepProfile profileStep(const Kernel &kernel, const FusedGraph &fused, const Graph &graph) {
  std::vector<Scalar> repeated = kernel.repeatedBodies();
  std::vector<std::span<const Scalar>> passes = passesOver(kernel, repeated);
  StepProfile step{.passes = std::ssize(passes), .mostPositions = upperBound(kernel.inner.count())};
  if (repeated.empty())
    return step;

  uint64_t laneVariables = 0, rowVariables = 0, innerVariables = 0;
  for (const LoopGroup *group : {&kernel.rows, &kernel.inner}) {
    for (Expr variable : group->variables)
      (group == &kernel.rows ? rowVariables : innerVariables) |= variable->variables;
    if (group->vectorized && !group->variables.empty())
      laneVariables |= group->variables.back()->variables;
  }
  bool isVectorized = kernel.inner.vectorized && !kernel.inner.variables.empty();
  int64_t levelCode = isVectorized ? takeLevels(kernel, fused, graph, repeated, step) : 0;
  std::tie(step.laneCode, step.vectorCode) = codeOf(repeated, fused, laneVariables);
  step.laneCode += std::ssize(repeated);
  for (std::span<const Scalar> bodies : passes) {
    auto [perLane, perVector] = codeOf(bodies, fused, laneVariables);
    step.loopedLaneCode += perLane + std::ssize(bodies);
    step.loopedVectorCode += perVector;
  }
  // All the rows of an invocation multiply their levels by the same factors.
  int64_t sharers = levelCode > 0 && kernel.rows.vectorized ? kLanes : 1;
  for (int64_t *code : {&step.laneCode, &step.loopedLaneCode})
    *code = groupsOf(*code, sharers) + levelCode;
  for (int64_t *code : {&step.vectorCode, &step.loopedVectorCode})
    *code = groupsOf(*code, sharers);
  for (Scalar load : loadsOf(repeated)) {
    int64_t bytes = byteSize(fused.tensors.at(load->tensor).element);
    step.narrowest = std::min(step.narrowest, bytes);
    if ((load->variables & innerVariables) == 0)
      continue;
    ++step.loads;
    step.rowLoads += (load->variables & rowVariables) != 0 ? 1 : 0;
    if (std::ranges::count_if(passes, [&](std::span<const Scalar> bodies) {
          return std::ranges::count(loadsOf(bodies), load) > 0;
        }) > 1) {
      ++step.reusedLoads;
      step.reusedRowLoads += (load->variables & rowVariables) != 0 ? 1 : 0;
    }
    step.bytes += real(bytes) / real(sharers);
    step.gathers +=
        std::ranges::any_of(load->index, [](Expr position) { return position->hasIndirect; }) ? 1
                                                                                              : 0;
  }
  return step;
}

} // namespace pumice::schedule
