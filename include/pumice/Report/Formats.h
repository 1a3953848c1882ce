// The forms of a report. Text that comes from the model stays text in each of them.
#pragma once

#include "pumice/Report/Report.h"

namespace pumice {

/// The report on one entry point of a program.
struct NamedReport {
  std::string name;
  Report report;
};

std::string toJson(const Report &report);
/// Each report under its name, after the totals of what adds up.
std::string toJson(std::span<const NamedReport> reports);

/// Fits a screen, however large the model.
std::string summaryText(const Report &report, bool colour);
/// Every node, kernel, tensor and refused fusion.
std::string detailsText(const Report &report, bool colour);

/// A Graphviz graph of the nodes, in a cluster for each partition.
std::string toDot(const Report &report);

/// A page that needs no other file.
std::string toHtml(std::span<const NamedReport> reports);

/// Sets the kernels' times from a file that holds the output of `bench --profile --json`, in the
/// report on the entry point that it timed. Refuses one of a program with another checksum.
void addProfile(std::span<NamedReport> reports, const std::string &path, uint64_t programChecksum);

struct Decision {
  std::string kind;
  std::string name;
  std::string choice;
  /// Shown with the choice, but a different reason alone is no difference.
  std::string reason;
};

/// A decision that two lowerings made differently.
struct Difference {
  /// Such as "program", "node", "kernel" or "tensor".
  std::string kind;
  std::string name;
  std::string first;
  std::string second;
};
struct Comparison {
  std::string firstTarget;
  std::string secondTarget;
  std::vector<Difference> differences;
  /// The nodes that only the second runs on the CPU.
  std::vector<std::string> leftGpu;
};
std::vector<Difference> compareDecisions(std::span<const Decision> first,
                                         std::span<const Decision> second);
Comparison compareReports(const Report &first, const Report &second);
std::string toText(const Comparison &comparison, bool colour);
std::string toJson(const Comparison &comparison);

} // namespace pumice
