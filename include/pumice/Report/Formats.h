// The forms of a report. Text that comes from the model stays text in each of them.
#pragma once

#include "pumice/Report/Report.h"

namespace pumice {

std::string toJson(const Report &report);

/// Fits a screen, however large the model.
std::string summaryText(const Report &report, bool colour);
/// Every node, kernel, tensor and refused fusion.
std::string detailsText(const Report &report, bool colour);

/// A Graphviz graph of the nodes, in a cluster for each partition.
std::string toDot(const Report &report);

/// A page that needs no other file.
std::string toHtml(const Report &report);

/// Sets the kernels' times from a file that holds the output of `bench --profile --json`.
void addProfile(Report &report, const std::string &path);

/// A decision that two lowerings of one model made differently.
struct Difference {
  /// "program", "node", "kernel" or "tensor".
  std::string kind;
  std::string name;
  std::string first;
  std::string second;
};
struct Comparison {
  std::string firstTarget;
  std::string secondTarget;
  std::vector<Difference> differences;
};
Comparison compareReports(const Report &first, const Report &second);
std::string toText(const Comparison &comparison, bool colour);
std::string toJson(const Comparison &comparison);

} // namespace pumice
