#include "Phrases.h"

#include "pumice/Report/Formats.h"
#include "pumice/Report/TextWriter.h"

#include <map>

namespace pumice {
namespace {

std::vector<Decision> decisionsOf(const Report &report) {
  std::vector<Decision> decisions = {
      {"program", "partitions", toString(report.partitions.size())},
      {"program", "dispatches", toString(report.device.kernels.size())},
      {"program", "activations", activationText(report)}};
  for (const ReportNode &node : report.nodes)
    decisions.push_back(
        {"node", node.source.name, toString(node.source.placement), node.source.reason});
  for (const DeviceKernel &kernel : report.device.kernels)
    decisions.push_back({"kernel",
                         kernel.nodes.empty() ? kernel.name : namesOf(report, kernel.nodes),
                         kernel.kind});
  for (const DeviceTensor &tensor : report.device.tensors)
    decisions.push_back({"tensor", concat(tensor.name, " (", tensor.role, ")"),
                         concat(tensor.dtype, " ", storageText(tensor)), tensor.reason});
  return decisions;
}

std::string choiceText(const Decision *decision) {
  if (decision == nullptr)
    return "absent";
  return concat(decision->choice, decision->reason.empty() ? "" : " because ", decision->reason);
}

} // namespace

std::vector<Difference> compareDecisions(std::span<const Decision> first,
                                         std::span<const Decision> second) {
  // Decisions with one name pair up in order.
  std::vector<std::array<const Decision *, 2>> pairs;
  std::multimap<std::pair<std::string, std::string>, size_t> unpaired;
  for (const Decision &decision : first) {
    unpaired.emplace(std::pair(decision.kind, decision.name), pairs.size());
    pairs.push_back({&decision, nullptr});
  }
  for (const Decision &decision : second) {
    auto [match, end] = unpaired.equal_range({decision.kind, decision.name});
    if (match == end) {
      pairs.push_back({nullptr, &decision});
    } else {
      pairs[match->second][1] = &decision;
      unpaired.erase(match);
    }
  }

  std::vector<Difference> differences;
  for (auto [a, b] : pairs) {
    const Decision &either = a != nullptr ? *a : *b;
    if (a == nullptr || b == nullptr || a->choice != b->choice)
      differences.push_back({either.kind, either.name, choiceText(a), choiceText(b)});
  }
  return differences;
}

Comparison compareReports(const Report &first, const Report &second) {
  Comparison comparison{first.target, second.target,
                        compareDecisions(decisionsOf(first), decisionsOf(second))};
  for (size_t node = 0; node < std::min(first.nodes.size(), second.nodes.size()); ++node)
    if (first.nodes[node].source.placement == Placement::Gpu &&
        second.nodes[node].source.placement == Placement::Cpu)
      comparison.leftGpu.push_back(second.nodes[node].source.name);
  return comparison;
}

std::string toText(const Comparison &comparison, bool colour) {
  TextWriter out(colour);
  size_t count = comparison.differences.size();
  out.line(count == 0 ? "No decision differs"
                      : counted(count, "decision differs", "decisions differ"),
           " between ", comparison.firstTarget, " and ", comparison.secondTarget, ".");
  size_t width = std::max(comparison.firstTarget.size(), comparison.secondTarget.size()) + 2;
  for (const Difference &difference : comparison.differences) {
    out.heading(concat(difference.kind, " ", difference.name));
    out.line("  ", TextWriter::padded(comparison.firstTarget, width), difference.first);
    out.line("  ", TextWriter::padded(comparison.secondTarget, width), difference.second);
  }
  if (!comparison.leftGpu.empty())
    out.heading(concat("On the CPU only in ", comparison.secondTarget));
  for (const std::string &node : comparison.leftGpu)
    out.styled(TextWriter::Style::Yellow, "  ", node).line();
  return out.take();
}

} // namespace pumice
