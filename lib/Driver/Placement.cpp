#include "Placement.h"

#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {

void markFoldedNodes(Module &module) {
  std::vector<bool> givesConstant(module.nodes.size()), works(module.nodes.size());
  for (FunctionId function : module.liveFunctions()) {
    const Graph &graph = module.functions[function];
    std::vector<bool> constant = graph.constantValues();
    for (ValueId id : graph.liveValues())
      for (NodeId node : graph[id].sources)
        (constant[id] ? givesConstant : works)[node] = true;
  }
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    SourceNode &node = module.nodes[id];
    if (givesConstant[id] && !works[id] && node.placement != Placement::Unsupported) {
      node.placement = Placement::Folded;
      node.reason = "it depends only on weights and constants";
    }
  }
}

void markMovedNodes(Module &module, std::span<const Unfit> moved) {
  for (const Unfit &unfit : moved) {
    for (NodeId id : unfit.nodes) {
      if (SourceNode &node = module.nodes[id]; node.placement == Placement::Gpu) {
        node.placement = Placement::Cpu;
        node.reason = unfit.reason;
      }
    }
  }
}

bool hasUnsupportedNodes(const Module &module) {
  return std::ranges::count(module.nodes, Placement::Unsupported, &SourceNode::placement) > 0;
}

void refuseCpuNodes(const Module &module) {
  constexpr size_t kMaxListed = 20;
  size_t count = 0;
  std::string list;
  for (const SourceNode &node : module.nodes) {
    if (node.placement != Placement::Cpu || ++count > kMaxListed)
      continue;
    list += concat("\n  ", node.name, " (", node.op, "): ", node.reason);
    if (!node.location.empty())
      list += concat("\n    ", node.location, ": ", node.code);
  }
  if (count > kMaxListed)
    list += concat("\n  and ", count - kMaxListed, " more; `pumice explain` lists them all");
  if (count > 0)
    fail(ErrorKind::Unsupported, "--require-gpu was given, but ", count,
         count == 1 ? " node" : " nodes", " would run on the CPU:", list,
         "\nChange the model there, or leave out --require-gpu.");
}

} // namespace pumice
