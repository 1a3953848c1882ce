// Every decision of one lowering.
#pragma once

#include "pumice/Import/Model.h"
#include "pumice/Partition/Partition.h"
#include "pumice/Quantize/QuantizedWeight.h"
#include "pumice/Report/Cautions.h"
#include "pumice/Report/DeviceWork.h"
#include "pumice/Support/TimeTotals.h"

namespace pumice {

/// An input, an output or a node's result.
struct ReportValue {
  std::string name;
  /// Such as "f32[ids:0, 384]" or "integer".
  std::string type;
};

struct ReportNode {
  SourceNode source;
  std::vector<ReportValue> results;
  /// The names of the values that it takes, and the nodes that give some of them.
  std::vector<std::string> operands;
  std::vector<NodeId> producers;
  /// For a node in a block: the branch or loop that holds it, and which of its blocks that is.
  std::optional<NodeId> within;
  std::string block;
  /// Positions in Report::partitions and DeviceWork::kernels.
  std::optional<size_t> partition;
  std::vector<size_t> kernels;
};

struct ReportPartition {
  bool onCpu = false;
  std::vector<NodeId> nodes;
  /// What it receives from the other side.
  std::vector<ReportValue> crossing;
  Expr crossingBytes;
};

/// A dynamic size or integer, named after an input.
struct ReportSize {
  std::string name;
  Interval range;
};

struct Report {
  std::string model;
  std::string target;
  std::string precision;
  std::vector<ReportValue> inputs;
  std::vector<ReportValue> outputs;
  std::vector<ReportSize> sizes;
  Narrowing narrowing;
  std::optional<std::string> trainingAdvice;
  std::vector<ReportNode> nodes;
  std::vector<ReportPartition> partitions;
  /// It leaves out the work of unsupported nodes.
  DeviceWork device;
  std::vector<QuantizedWeight> weights;
  std::optional<uint64_t> programBytes;
  /// From a profile: microseconds for each kernel, or none at all.
  std::vector<std::optional<double>> kernelTimes;
  TimeTotals timeTotals;

  bool isPlanned() const { return programBytes.has_value(); }
  std::optional<double> timeOf(size_t kernel) const {
    return kernelTimes.empty() ? std::nullopt : kernelTimes[kernel];
  }
  size_t count(Placement placement) const;
};

/// Fills in all but the names at the top, the program's size and the times.
Report describe(const Model &model, const Module &module, std::span<const Region> regions,
                DeviceWork device);

/// Nodes that share a placement and a reason.
struct ReasonGroup {
  std::string reason;
  std::vector<NodeId> nodes;
};
/// The largest first.
std::vector<ReasonGroup> groupByReason(const Report &report, Placement placement);

/// What the user could change, the most useful first.
std::vector<std::string> adviceFor(const Report &report);

} // namespace pumice
