#include "pumice/Report/Formats.h"
#include "pumice/Report/Wording.h"
#include "pumice/Support/Text.h"

#include <array>

namespace pumice {
namespace {

std::string dotLabel(const std::vector<std::string> &lines) {
  std::string label;
  for (const std::string &line : lines) {
    if (line.empty())
      continue;
    if (!label.empty())
      label += "\\n";
    for (char character : printable(line)) {
      if (character == '"' || character == '\\')
        label += '\\';
      label += character;
      if (character == '&')
        label += "amp;";
    }
  }
  return concat("\"", label, "\"");
}

std::string dotNode(const Report &report, NodeId id) {
  constexpr std::array kFills = {"#d7f0e3", "#fde7c2", "#eeeeee", "#fbd5d5"};
  const ReportNode &node = report.nodes[id];
  const SourceNode &source = node.source;
  return concat("n", id, " [label=",
                dotLabel({source.name, source.op, node.results.empty() ? "" : node.results[0].type,
                          source.placement == Placement::Folded ? "" : source.reason}),
                ", tooltip=", dotLabel({source.module, source.location, source.code}),
                ", fillcolor=\"", kFills[static_cast<size_t>(source.placement)], "\"];\n");
}

} // namespace

std::string toDot(const Report &report) {
  std::string dot = concat("digraph model {\n  label=", dotLabel({report.model}),
                           ";\n  labelloc=t;\n  fontname=Helvetica;\n"
                           "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica];\n");
  for (size_t index = 0; index < report.partitions.size(); ++index) {
    const ReportPartition &partition = report.partitions[index];
    dot += concat("  subgraph cluster_", index, " {\n    label=\"Partition ", index, " on the ",
                  partition.onCpu ? "CPU" : "GPU", "\";\n");
    for (NodeId id : partition.nodes)
      dot += "    " + dotNode(report, id);
    dot += "  }\n";
  }
  for (NodeId id = 0; id < report.nodes.size(); ++id)
    if (!report.nodes[id].partition)
      dot += "  " + dotNode(report, id);
  for (NodeId id = 0; id < report.nodes.size(); ++id)
    for (NodeId producer : report.nodes[id].producers)
      dot += concat("  n", producer, " -> n", id, ";\n");
  return dot + "}\n";
}

} // namespace pumice
