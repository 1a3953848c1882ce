#include "Lower/Verdicts.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Ops/Registry.h"
#include "pumice/Support/Pattern.h"

#include <algorithm>
#include <set>

namespace pumice::ops {
namespace {

/// The nodes of the modules that `flag` names, each with the path that covers it.
std::map<NodeId, std::string> nodesInModules(const std::vector<SourceNode> &nodes,
                                             const std::vector<std::string> &paths,
                                             std::string_view flag, const FlagUses &uses) {
  std::map<NodeId, std::string> covered;
  for (const std::string &path : paths) {
    bool matched = false;
    for (NodeId id = 0; id < nodes.size(); ++id)
      if (liesWithin(nodes[id].module, path)) {
        covered.emplace(id, path);
        matched = true;
      }
    uses.note(
        concat(flag, " ", path), matched,
        ": no node of the model lies in that module; give a path as named_modules() prints it");
  }
  return covered;
}

void moveToCpu(SourceNode &node, const std::string &reason) {
  if (node.placement != Placement::Gpu)
    return;
  node.placement = Placement::Cpu;
  node.reason = reason;
}

/// "aten.add_.Tensor" as "aten.add.Tensor", since the two share a definition.
std::string outOfPlace(std::string op) {
  if (size_t mark = op.rfind("_."); mark != std::string::npos && mark > 0 && op[mark - 1] != '_')
    op.erase(mark, 1);
  return op;
}

void applyOpRequest(std::vector<SourceNode> &nodes, const std::string &name, const FlagUses &uses) {
  bool isKnown = std::ranges::any_of(
      operators(), [&](const auto &entry) { return namesOperator(name, entry.first); });
  for (SourceNode &node : nodes)
    if (namesOperator(name, node.op) || namesOperator(name, outOfPlace(node.op))) {
      moveToCpu(node, concat("--cpu-op ", name, " asks for it"));
      isKnown = true;
    }
  uses.note("--cpu-op " + name, isKnown,
            ": no operator has that name; write it like aten.cumsum or aten.cumsum.default, as "
            "`pumice ops` lists it");
}

bool touchesFloat64(const Value &value) {
  bool touches = value.dtype == DType::F64;
  forEachPart(value.bodies(), [&](Scalar part) { touches = touches || part.type() == DType::F64; });
  return touches;
}

/// For each id, whether it depends on the elements of no input and no state.
std::vector<bool> followsFromSizes(const Graph &graph) {
  std::vector<bool> follows(graph.values.size());
  for (ValueId id : graph.liveValues())
    follows[id] = (graph[id].is<prim::Weight>() || graph[id].isComputed()) &&
                  std::ranges::all_of(graph.operandsOf(id),
                                      [&](ValueId operand) -> bool { return follows[operand]; });
  return follows;
}

/// Marks in `hasWork` the nodes that the live values come from.
void placeValues(Graph &graph, std::vector<SourceNode> &nodes, std::vector<bool> &hasWork) {
  std::vector<ValueId> computed = graph.liveValues();
  std::erase_if(computed,
                [&](ValueId id) { return graph[id].isGiven() || graph[id].sources.empty(); });
  std::vector<bool> isConstant = graph.constantValues();
  std::vector<bool> isTable = followsFromSizes(graph);
  std::set<NodeId> readsElements;
  for (ValueId id : computed)
    if (!isTable[id])
      readsElements.insert(graph[id].sources.back());
  for (ValueId id : computed) {
    NodeId source = graph[id].sources.back();
    hasWork[source] = true;
    if (!graph[id].isComputed())
      continue;
    graph[id].onCpu = touchesFloat64(graph[id]);
    if (!graph[id].onCpu || isConstant[id])
      continue;
    // A table such as a resize's weights is small, and the elements need not leave the GPU for it.
    if (!isTable[id] || !readsElements.contains(source))
      moveToCpu(nodes[source], "it computes in f64, which only the CPU executor does");
    else if (nodes[source].placement == Placement::Gpu)
      nodes[source].reason = "the host computes a table for it from the sizes";
  }

  for (ValueId id : computed) {
    Value &value = graph[id];
    value.onCpu = value.onCpu || nodes[value.sources.back()].placement == Placement::Cpu;
    value.keepsPrecision = value.keepsPrecision || !nodes[value.sources.back()].fp32Reason.empty();
  }
}

} // namespace

void applyCpuRequests(std::vector<SourceNode> &nodes, const LoweringOptions &options) {
  for (const std::string &name : options.cpuOps)
    applyOpRequest(nodes, name, options.flagUses);
  for (const auto &[id, path] :
       nodesInModules(nodes, options.cpuModules, "--cpu-module", options.flagUses))
    moveToCpu(nodes[id], concat("--cpu-module ", path, " asks for it"));
  if (options.cpuOnly)
    for (SourceNode &node : nodes)
      moveToCpu(node, "--cpu-only asks for it");
}

void settleVerdicts(Module &module, const LoweringOptions &options) {
  std::vector<bool> hasWork(module.nodes.size());
  for (const auto &[id, path] :
       nodesInModules(module.nodes, options.fp32Modules, "--fp32-module", options.flagUses))
    module.nodes[id].fp32Reason = concat("--fp32-module ", path, " asks for it");
  for (FunctionId function : module.liveFunctions())
    placeValues(module.functions[function], module.nodes, hasWork);
  for (NodeId id = 0; id < module.nodes.size(); ++id)
    if (SourceNode &node = module.nodes[id];
        !hasWork[id] && node.placement != Placement::Unsupported) {
      node.placement = Placement::Folded;
      node.reason = "it leaves no tensor work";
    }
}

} // namespace pumice::ops

void pumice::refuseUnsupportedNodes(const Module &module) {
  std::string list;
  size_t count = 0;
  for (const SourceNode &node : module.nodes) {
    if (node.placement != Placement::Unsupported)
      continue;
    ++count;
    list += concat("\n  ", node.name, " (", node.op, "): ", node.reason);
    if (!node.location.empty())
      list += concat("\n    at ", node.location, node.code.empty() ? "" : ": ", node.code);
  }
  if (count > 0)
    fail(ErrorKind::Unsupported, count, count == 1 ? " node is" : " nodes are",
         " not supported; `pumice ops` lists what is:", list);
}
