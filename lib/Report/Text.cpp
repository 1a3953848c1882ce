#include "Phrases.h"

#include "pumice/Report/Formats.h"
#include "pumice/Report/TextWriter.h"
#include "pumice/Symbolic/Analysis.h"

#include <cmath>

namespace pumice {
namespace {

using Style = TextWriter::Style;

/// The summary shows this many of each list.
constexpr size_t kShown = 3;
constexpr size_t kLabelWidth = 13;

template <class T, class Describe>
std::string firstFew(const std::vector<T> &items, Describe describe, size_t shown = kShown) {
  std::vector<std::string> texts;
  for (const T &item : std::span(items).first(std::min(shown, items.size())))
    texts.push_back(describe(item));
  if (items.size() > shown)
    texts.push_back(concat("and ", items.size() - shown, " more"));
  return texts.empty() ? "none" : join(texts);
}

std::string valueText(const ReportValue &value) { return concat(value.name, " ", value.type); }

std::string sizeText(const ReportSize &size) {
  std::string lower =
      size.range.lower == Interval::kNoLower ? "" : concat(" from ", size.range.lower);
  return concat(size.name, lower,
                size.range.hasUpper() ? concat(" to ", size.range.upper) : " with no upper bound");
}

std::string partitionText(const ReportPartition &partition) {
  return concat(partition.onCpu ? "CPU (" : "GPU (", counted(partition.nodes.size(), "node"), ")");
}

std::string bytesAtBounds(Expr bytes) {
  std::optional<int64_t> largest = upperBound(bytes);
  if (!largest)
    return concat(bytes, " bytes");
  return concat(bytesText(*largest), bytes.constant() ? "" : " at the bounds");
}

std::string placementsText(const Report &report) {
  constexpr std::array kPhrases = {" on the GPU", " on the CPU", " folded", " unsupported"};
  std::vector<std::string> parts;
  for (size_t placement = 0; placement < kPhrases.size(); ++placement)
    if (size_t count = report.count(static_cast<Placement>(placement)))
      parts.push_back(concat(count, kPhrases[placement]));
  return concat(report.nodes.size(), parts.empty() ? "" : ": ", join(parts));
}

std::string widthsText(std::span<const QuantizedWeight> weights) {
  std::map<int, size_t> counts;
  for (const QuantizedWeight &weight : weights)
    ++counts[weight.bits];
  std::vector<std::string> parts;
  for (auto [bits, count] : counts)
    parts.push_back(concat(count, " in ", bits, " bits"));
  return join(parts);
}

void writeFacts(TextWriter &out, const Report &report) {
  auto fact = [&](const char *label, const auto &...parts) {
    out.line(TextWriter::padded(label, kLabelWidth), parts...);
  };
  fact("Inputs", firstFew(report.inputs, valueText));
  fact("Outputs", firstFew(report.outputs, valueText));
  if (!report.sizes.empty())
    fact("Sizes", firstFew(report.sizes, sizeText),
         report.narrowing.guards.empty() ? "" : ", less those that the guards refuse");
  fact("Nodes", placementsText(report));
  if (!report.isPlanned())
    return fact("Program", "none, until every node is supported");

  fact("Partitions", report.partitions.size(), ": ", firstFew(report.partitions, partitionText, 5));
  Expr crossing;
  for (const ReportPartition &partition : report.partitions)
    crossing += partition.crossingBytes;
  if (report.partitions.size() > 1)
    fact("Crossing", bytesAtBounds(crossing), " between the GPU and the CPU at each call");
  const std::vector<DeviceKernel> &kernels = report.device.kernels;
  size_t conversions = std::ranges::count(kernels, true, &DeviceKernel::isConversion);
  fact("Dispatches", kernels.size(),
       conversions == 0 ? ""
                        : concat(", with ", counted(conversions, "conversion"), " of storage"));
  if (!kernels.empty())
    fact("Activations", activationText(report));
  if (!report.weights.empty())
    fact("Weights", widthsText(report.weights));
  fact("Program", bytesText(report.programBytes.value_or(0)));
}

void writeGroups(TextWriter &out, const Report &report, Placement placement, const char *title) {
  std::vector<ReasonGroup> groups = groupByReason(report, placement);
  if (groups.empty())
    return;
  out.heading(title);
  for (const ReasonGroup &group : std::span(groups).first(std::min(kShown, groups.size()))) {
    out.styled(TextWriter::styleOf(placement), "  ", counted(group.nodes.size(), "node"))
        .line(": ", group.reason);
    const std::string &location = report.nodes[group.nodes[0]].source.location;
    out.line("    ", firstFew(group.nodes, [&](NodeId id) { return report.nodes[id].source.name; }),
             location.empty()
                 ? ""
                 : concat(group.nodes.size() > 1 ? "; the first" : "", " at ", location));
  }
  if (groups.size() > kShown)
    out.line("  and ", counted(groups.size() - kShown, "more reason"));
}

void writeNode(TextWriter &out, const Report &report, const ReportNode &node) {
  const SourceNode &source = node.source;
  size_t width = report.isPlanned() ? 8 : kLabelWidth;
  std::string indent(width + 4, ' ');
  std::vector<std::string> types;
  for (const ReportValue &result : node.results)
    types.push_back(result.type);
  out.styled(TextWriter::styleOf(source.placement), "  ",
             TextWriter::padded(toString(source.placement), width))
      .line(source.name, " = ", source.op, "(", join(node.operands), ")",
            types.empty() ? "" : " : ", join(types));
  if (!source.reason.empty())
    out.styled(TextWriter::styleOf(source.placement), indent, "because ", source.reason).line();
  if (!source.module.empty())
    out.styled(Style::Dim, indent, "in ", source.module).line();
  if (!source.location.empty())
    out.styled(Style::Dim, indent, "at ", source.location, source.code.empty() ? "" : ": ",
               source.code)
        .line();
}

void writePartitions(TextWriter &out, const Report &report) {
  out.heading("Partitions");
  for (size_t index = 0; index < report.partitions.size(); ++index) {
    const ReportPartition &partition = report.partitions[index];
    out.line("  ", index, " ", partitionText(partition), ": ",
             firstFew(partition.nodes, [&](NodeId id) { return report.nodes[id].source.name; }));
    if (!partition.crossing.empty())
      out.line("      receives ", bytesAtBounds(partition.crossingBytes), ": ",
               firstFew(partition.crossing, valueText, partition.crossing.size()));
  }
}

std::string reasonText(const Choice &decision) {
  return concat(decision.reason, decision.runnerUp ? concat(" for ", *decision.runnerUp) : "");
}

void writeKernels(TextWriter &out, const Report &report) {
  out.heading("Kernels");
  for (size_t index = 0; index < report.device.kernels.size(); ++index) {
    const DeviceKernel &kernel = report.device.kernels[index];
    std::optional<double> time = report.timeOf(index);
    out.line("  ", index, " ", kernel.name, " (", kernel.kind, ")",
             kernel.nodes.empty() ? "" : ": ", namesOf(report, kernel.nodes),
             time ? concat("; ", roughly(*time), " us") : "");
    out.styled(Style::Dim, "      ", reasonText(kernel.decision)).line();
  }
  if (!report.device.algorithms.empty())
    out.heading("Algorithms");
  for (const auto &[name, sources, decision] : report.device.algorithms) {
    out.line("  ", name, " (", decision.problem, ": ", decision.chosen, ")");
    out.styled(Style::Dim, "      ", reasonText(decision)).line();
  }
  if (!report.device.keptInFp32.empty())
    out.heading("Kept in fp32");
  for (const KeptPrecision &kept : report.device.keptInFp32)
    out.line("  ", kept.name, " because ", kept.reason);
}

void writeTimes(TextWriter &out, const char *title, const std::vector<TimeTotal> &totals) {
  if (!totals.empty())
    out.heading(title);
  for (const TimeTotal &total : totals)
    out.line("  ", TextWriter::padded(concat(std::llround(total.microseconds), " us"), kLabelWidth),
             total.name, ", in ", counted(total.dispatches, "dispatch", "dispatches"));
}

void writeTensor(TextWriter &out, const DeviceTensor &tensor) {
  std::vector<std::string> bounds;
  for (Expr size : tensor.shape)
    bounds.push_back(size.range().hasUpper() ? toString(size.range().upper) : "unbounded");
  bool isStatic = concat("[", join(bounds), "]") == toString(tensor.shape);
  out.line("  ", tensor.name, " : ", tensor.dtype, tensor.shape,
           isStatic ? "" : concat(" up to [", join(bounds), "]"), ", ", tensor.role,
           tensor.bytes ? concat(", ", bytesText(*tensor.bytes)) : "");
  out.line("      ", storageText(tensor), tensor.reason.empty() ? "" : " because ", tensor.reason);
}

} // namespace

std::string namesOf(const Report &report, std::span<const NodeId> nodes) {
  std::vector<std::string> names;
  for (NodeId id : nodes)
    names.push_back(report.nodes[id].source.name);
  return join(names);
}

std::string storageText(const DeviceTensor &tensor) {
  return concat(tensor.isTexture ? "texture" : "buffer",
                tensor.layout.empty() ? "" : concat(" (", tensor.layout, ")"));
}

std::string activationText(const Report &report) {
  std::optional<int64_t> bytes = report.device.activationBytes;
  if (!bytes)
    return "sized at each call";
  return concat(bytesText(*bytes), report.sizes.empty() ? "" : " at the bounds");
}

std::string summaryText(const Report &report, bool colour) {
  TextWriter out(colour);
  out.styled(Style::Bold, report.model).line(" for ", report.target, " in ", report.precision);
  out.line();
  writeFacts(out, report);
  writeNarrowing(out, report.narrowing);
  writeGroups(out, report, Placement::Unsupported, "Unsupported");
  writeGroups(out, report, Placement::Cpu, "On the CPU");
  std::vector<std::string> advice = adviceFor(report);
  if (!advice.empty())
    out.heading("What to change");
  for (const std::string &item : std::span(advice).first(std::min(kShown, advice.size())))
    out.line("  - ", item);
  return out.take();
}

std::string detailsText(const Report &report, bool colour) {
  TextWriter out(colour);
  writeTimes(out, "Time by operator", report.timeTotals.byOperator());
  writeTimes(out, "Time by module, with those within it", report.timeTotals.byModule());
  out.heading("Nodes");
  for (const ReportNode &node : report.nodes)
    writeNode(out, report, node);
  if (report.partitions.size() > 1)
    writePartitions(out, report);
  if (!report.device.kernels.empty())
    writeKernels(out, report);
  if (!report.device.tensors.empty())
    out.heading("Tensors on the GPU");
  for (const DeviceTensor &tensor : report.device.tensors)
    writeTensor(out, tensor);
  if (!report.weights.empty())
    out.heading("Quantized weights");
  for (const QuantizedWeight &weight : report.weights) {
    out.line("  ", weight.name, " : ", weight.bits, " bits, error ", roughly(100 * weight.error),
             "%");
    out.line("      ", weight.reason);
  }
  if (!report.device.refusedFusions.empty())
    out.heading("Not fused");
  for (const RefusedFusion &fusion : report.device.refusedFusions)
    out.line("  ", fusion.consumer, fusion.consumer.empty() ? "" : ", which reads ",
             fusion.producer, ": ", fusion.reason);
  return out.take();
}

} // namespace pumice
