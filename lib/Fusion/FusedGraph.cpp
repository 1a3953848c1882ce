#include "Stages.h"

#include "pumice/IR/Edit.h"
#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice {
namespace {

/// Each attempt at least halves something, so real graphs need far fewer.
constexpr int kMostAttempts = 24;

void attempt(planning::Planner &planner) {
  planner.constant = planner.graph.constantValues();
  planner.users = usersOf(planner.graph);
  placeStateUpdates(planner);
  choosePrecision(planner);
  fuse(planner);
  absorbAtFewRows(planner);
  schedule(planner);
  assignStorage(planner);
  planMemory(planner);
  cutWindows(planner);
  assignBindings(planner);
  placeBarriers(planner);
}

std::string describe(const planning::Planner &planner, const planning::Obstacle &obstacle) {
  if (!obstacle.whyHopeless.empty())
    return obstacle.whyHopeless;
  if (!obstacle.oversized)
    return concat("it needs more than the target's ", planner.target.storageBuffersBeside(0),
                  " storage buffers in one kernel");
  return concat("it reaches across '", planner.graph[*obstacle.oversized].name, "', whose ",
                upperBound(planner.fused.tensors.at(*obstacle.oversized).bytes).value_or(INT64_MAX),
                " bytes exceed the target's maxStorageBufferRange of ",
                planner.target.maxStorageBufferRange);
}

} // namespace

FusedGraph makePlan(Graph &graph, const Target &target, const PlanOptions &options,
                    std::vector<Eviction> &evictions) {
  std::set<ValueId> unfused;
  for (int count = 1;; ++count) {
    size_t guards = graph.guards.size();
    planning::Planner planner{graph, target, options, unfused};
    attempt(planner);
    for (const planning::Obstacle &obstacle : planner.obstacles) {
      if (count < kMostAttempts && remedy(planner, obstacle, unfused))
        continue;
      for (ValueId member : planner.fused.kernels[obstacle.kernel].kernel.members)
        for (NodeId node : graph[member].sources)
          evictions.push_back({node, describe(planner, obstacle)});
      if (evictions.empty())
        fail(ErrorKind::Unsupported, "a copy of state or of an input does not fit the target: ",
             describe(planner, obstacle));
    }
    if (planner.obstacles.empty() || !evictions.empty())
      return std::move(planner.fused);
    graph.guards.resize(guards);
  }
}

std::vector<Scalar> PlacedKernel::scalars() const {
  std::vector<Scalar> all = kernel.scalars();
  if (fewRows)
    std::ranges::copy(fewRows->scalars(), std::back_inserter(all));
  return all;
}

bool PlacedKernel::isConversion() const {
  return kernel.kind == KernelKind::Rows && kernel.stores.size() == 1 &&
         kernel.stores[0].value.op() == ScalarOp::Load && operands.size() == 2;
}

int64_t Image::bytes() const {
  return extent[0] * extent[1] * std::max<int64_t>(extent[2], 1) * kLanes * byteSize(element);
}

std::optional<int64_t> FusedGraph::activationBytes() const {
  Expr total;
  for (const Buffer &buffer : buffers)
    if (buffer.home == Home::Scratch)
      total += buffer.size;
  for (const Image &image : images)
    if (tensors.at(image.tensors[0]).home == Home::Scratch)
      total += image.bytes();
  return total.constant();
}

} // namespace pumice
