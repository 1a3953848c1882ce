#include "pumice/Report/Report.h"

#include "pumice/Support/Text.h"

#include <algorithm>

namespace pumice {
namespace {

/// Below this, halving the weights is not worth a change in the results.
constexpr uint64_t kLargeProgramBytes = uint64_t{16} << 20;

std::string placeOf(const SourceNode &node) {
  return concat("'", node.name, "'", node.location.empty() ? "" : concat(" (", node.location, ")"));
}

/// A reason that names a flag is the user's own choice.
bool wasAskedFor(const ReasonGroup &group) {
  return group.reason.find("--cpu-") != std::string::npos;
}

void adviseOnCpuNodes(const Report &report, std::vector<std::string> &advice) {
  for (const ReasonGroup &group : groupByReason(report, Placement::Cpu)) {
    const SourceNode &first = report.nodes[group.nodes[0]].source;
    if (wasAskedFor(group))
      continue;
    if (group.reason.find("f64") != std::string::npos) {
      advice.push_back(
          concat("Compute in float32 from ", placeOf(first), " on. The GPU path has no float64."));
      return;
    }
    advice.push_back(concat("Change ", placeOf(first), " to keep it on the GPU: ", group.reason));
  }
}

} // namespace

std::vector<std::string> adviceFor(const Report &report) {
  std::vector<std::string> advice;
  if (report.trainingAdvice)
    advice.push_back(*report.trainingAdvice);
  if (std::vector<ReasonGroup> groups = groupByReason(report, Placement::Unsupported);
      !groups.empty())
    advice.push_back(concat("Replace the unsupported nodes in the model, starting with ",
                            placeOf(report.nodes[groups[0].nodes[0]].source),
                            ". `pumice ops` lists the operators that are supported."));
  adviseOnCpuNodes(report, advice);
  if (report.partitions.size() > 1 &&
      std::ranges::any_of(groupByReason(report, Placement::Cpu), wasAskedFor))
    advice.emplace_back("Drop --cpu-op and --cpu-module if you can. Each change of side waits for "
                        "the GPU and copies tensors.");
  if (report.count(Placement::Gpu) == 0)
    return advice;
  for (const ReportSize &size : report.sizes)
    if (!size.range.hasUpper())
      advice.push_back(concat("Give ", size.name, " an upper bound with --bound ", size.name,
                              size.name.find(':') == std::string::npos ? ":0" : "",
                              "=N, so that memory is planned ahead and textures can be used."));
  if (report.precision == "fp32" && report.programBytes.value_or(0) > kLargeProgramBytes)
    advice.emplace_back("Try --precision fp16, which stores float32 weights in half the space. "
                        "Check the results with `pumice verify`.");
  return advice;
}

} // namespace pumice
