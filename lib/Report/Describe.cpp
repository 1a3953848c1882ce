#include "pumice/Report/Report.h"

#include "pumice/Support/Text.h"

#include <algorithm>
#include <array>
#include <map>

namespace pumice {
namespace {

template <class T> void appendOnce(std::vector<T> &items, const T &item) {
  if (std::ranges::find(items, item) == items.end())
    items.push_back(item);
}

std::string typeText(PortKind kind, DType dtype, const Shape &shape) {
  constexpr std::array kKinds = {"", "integer", "float", "bool", "text", "None"};
  return kind == PortKind::Tensor ? concat(dtype, shape) : kKinds[static_cast<size_t>(kind)];
}

std::vector<ReportValue> describePorts(const Graph &graph, std::span<const Port> ports) {
  std::vector<ReportValue> values;
  for (const Port &port : ports) {
    const Value none;
    const Value &tensor = port.kind == PortKind::Tensor ? graph[port.tensor] : none;
    values.push_back({port.name, typeText(port.kind, tensor.dtype, tensor.shape)});
  }
  return values;
}

std::string withoutInstallFolder(const std::string &location) {
  constexpr std::string_view kFolder = "/site-packages/";
  size_t found = location.rfind(kFolder);
  return found == std::string::npos ? location : location.substr(found + kFolder.size());
}

/// Fills in each node's operands and results.
class DataFlow {
public:
  DataFlow(const Model &model, std::vector<ReportNode> &nodes) : model_(model), nodes_(nodes) {}

  void trace(std::span<const ModelNode> block) {
    for (const ModelNode &node : block) {
      size_t blocks = 0;
      for (const NamedArgument &argument : node.arguments) {
        forEachValue(argument.value, [&](ValueRef operand) { use(node.source, operand); });
        if (const auto *subgraph = argument.value.as<Subgraph>())
          enter(node, blocks++, **subgraph);
      }
      // Of the several nodes that stand for a mutation, the first is the one the user wrote.
      bool isFirst = nodes_[node.source].results.empty();
      for (ValueRef result : node.results) {
        const ModelValue &value = model_[result];
        producers_[result] = node.source;
        if (isFirst)
          nodes_[node.source].results.push_back(
              {value.name, typeText(value.kind, value.dtype, value.shape)});
      }
    }
  }

private:
  void enter(const ModelNode &holder, size_t number, const ModelBlock &block) {
    std::string name = "body";
    if (holder.op == "higher_order.cond")
      name = number == 0 ? "if true" : "if false";
    else if (holder.op == "higher_order.while_loop" && number == 0)
      name = "test";
    for (const ModelNode &node : block.nodes) {
      if (node.source == holder.source)
        continue;
      nodes_[node.source].within = holder.source;
      nodes_[node.source].block = name;
    }
    trace(block.nodes);
  }

  void use(NodeId user, ValueRef operand) {
    auto producer = producers_.find(operand);
    if (producer != producers_.end() && producer->second == user)
      return;
    appendOnce(nodes_[user].operands, model_[operand].name);
    if (producer != producers_.end())
      appendOnce(nodes_[user].producers, producer->second);
  }

  const Model &model_;
  std::vector<ReportNode> &nodes_;
  std::map<ValueRef, NodeId> producers_;
};

void addPartition(Report &report, const Graph &graph, const Region &region) {
  ReportPartition partition{.onCpu = region.onCpu, .crossingBytes = region.crossingBytes};
  for (ValueId id : region.values) {
    for (NodeId node : graph[id].sources) {
      ReportNode &described = report.nodes[node];
      if (!described.partition && described.source.placement != Placement::Folded) {
        described.partition = report.partitions.size();
        partition.nodes.push_back(node);
      }
    }
  }
  std::ranges::sort(partition.nodes);
  for (ValueId id : region.crossing)
    partition.crossing.push_back({graph[id].name, concat(graph[id].dtype, graph[id].shape)});
  report.partitions.push_back(std::move(partition));
}

} // namespace

size_t Report::count(Placement placement) const {
  return std::ranges::count(nodes, placement,
                            [](const ReportNode &node) { return node.source.placement; });
}

Report describe(const Model &model, const Module &module, std::span<const Region> regions,
                DeviceWork device) {
  const Graph &graph = module.entry();
  Report report{.inputs = describePorts(graph, graph.inputs),
                .outputs = describePorts(graph, graph.outputs),
                .narrowing = findNarrowing(model, graph),
                .trainingAdvice = trainingAdviceFor(model),
                .device = std::move(device)};
  for (Expr symbol : inputSymbolsOf(graph))
    report.sizes.push_back({symbol->name, symbol.range()});
  for (const SourceNode &source : module.nodes)
    report.nodes.emplace_back(source).source.location = withoutInstallFolder(source.location);
  DataFlow(model, report.nodes).trace(model.nodes);
  for (const Region &region : regions)
    addPartition(report, graph, region);
  for (size_t kernel = 0; kernel < report.device.kernels.size(); ++kernel)
    for (NodeId node : report.device.kernels[kernel].nodes)
      appendOnce(report.nodes[node].kernels, kernel);
  return report;
}

std::vector<ReasonGroup> groupByReason(const Report &report, Placement placement) {
  std::vector<ReasonGroup> groups;
  std::map<std::string, size_t> positions;
  for (NodeId id = 0; id < report.nodes.size(); ++id) {
    const SourceNode &node = report.nodes[id].source;
    if (node.placement != placement)
      continue;
    auto [entry, isNew] = positions.try_emplace(node.reason, groups.size());
    if (isNew)
      groups.push_back({node.reason, {}});
    groups[entry->second].nodes.push_back(id);
  }
  std::ranges::stable_sort(groups, std::greater(),
                           [](const ReasonGroup &group) { return group.nodes.size(); });
  return groups;
}

} // namespace pumice
