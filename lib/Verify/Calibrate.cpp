#include "pumice/Verify/Calibrate.h"

#include "ProbedModel.h"
#include "pumice/IR/Builder.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Text.h"

#include <llvm/Support/FormatVariadic.h>

#include <algorithm>
#include <cfloat>

namespace pumice {
namespace {

/// Other calls will go further than those that were seen.
constexpr double kHeadroom = 4;
/// What lies below is a mask, which the precision stage knows without a call.
constexpr double kHighestMask = -1e30;

/// A value that may be narrowed, and the nodes that must be kept in fp32 if it cannot.
struct Watched {
  std::vector<NodeId> nodes;
  float largest = 0;
};

ValueId addLargestMagnitude(Graph &graph, ValueId id) {
  Builder b(graph);
  Tensor tensor(graph, id);
  b.workFor({.name = "largest", .onCpu = true});
  return b
      .reduce(Combine::Max, {}, DType::F32, tensor.shape(),
              [&](const Index &, const Index &at) {
                Scalar element = tensor(at);
                return select(isAtMost(element, FLT_MAX),
                              select(isAtMost(element, kHighestMask), 0, abs(element)), 0);
              })
      .id();
}

std::vector<NodeId> nodesThatNarrow(const Graph &graph, ValueId id,
                                    std::span<const ValueId> users) {
  const Value &value = graph[id];
  std::vector<NodeId> nodes;
  bool leavesItsNode = std::ranges::any_of(
      users, [&](ValueId user) { return graph[user].sources != value.sources; });
  if (value.isComputed() && !value.sources.empty() &&
      (leavesItsNode || value.is<prim::Contraction>()))
    nodes.push_back(value.sources.back());
  for (ValueId user : users)
    if (graph[user].is<prim::Contraction, prim::Scatter>() && !graph[user].sources.empty())
      nodes.push_back(graph[user].sources.back());
  return nodes;
}

} // namespace

void calibratePrecision(Model &model, const CompileOptions &options,
                        std::span<const TypicalCall> calls) {
  std::vector<Watched> watched;
  auto addProbes = [&](Module &module) {
    Graph &graph = module.entry();
    std::vector<bool> constant = graph.constantValues();
    std::vector<std::vector<ValueId>> users = usersOf(graph);
    std::vector<ValueId> probes;
    for (ValueId id : graph.liveValues()) {
      if (constant[id] || (graph[id].dtype != DType::F32 && graph[id].dtype != DType::BF16) ||
          graph[id].is<prim::Read, prim::Branch, prim::Loop>())
        continue;
      if (std::vector<NodeId> nodes = nodesThatNarrow(graph, id, users[id]); !nodes.empty()) {
        watched.push_back({std::move(nodes)});
        probes.push_back(addLargestMagnitude(graph, id));
      }
    }
    return probes;
  };
  ProbedModel probed(model, options, addProbes);
  for (const TypicalCall &call : calls) {
    probed.run(call);
    for (size_t probe = 0; probe < watched.size(); ++probe)
      watched[probe].largest = std::max(watched[probe].largest, probed.probe(probe)[0]);
  }

  for (const auto &[nodes, largest] : watched) {
    bool isLarge = largest > kLargestHalf / kHeadroom;
    if (!isLarge && (largest == 0 || largest >= kSmallestNormalHalf * kHeadroom))
      continue;
    for (NodeId node : nodes)
      model.sources[node].fp32Reason = llvm::formatv("in calibration it {0} {1:E1}",
                                                     isLarge ? "reached" : "stayed below", largest);
  }
}

} // namespace pumice
