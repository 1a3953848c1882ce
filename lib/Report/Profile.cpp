#include "Profile.h"

#include "Phrases.h"
#include "pumice/Support/Text.h"

#include <map>

namespace pumice {

// A call may run another variant of a kernel, so dispatches are known by their nodes, not by name.
bool assignTimes(Report &report, std::span<const KernelTime> times) {
  struct Candidates {
    std::vector<size_t> kernels;
    size_t matched = 0;
  };
  std::map<std::string, Candidates> byNodes;
  for (size_t kernel = 0; kernel < report.device.kernels.size(); ++kernel)
    byNodes[namesOf(report, report.device.kernels[kernel].nodes)].kernels.push_back(kernel);

  report.kernelTimes.assign(report.device.kernels.size(), std::nullopt);
  for (const KernelTime &time : times) {
    auto found = byNodes.find(join(time.nodes));
    if (found == byNodes.end())
      return false;
    // A loop runs its kernels again, and their times add up.
    auto &[kernels, matched] = found->second;
    std::optional<double> &total = report.kernelTimes[kernels[matched++ % kernels.size()]];
    total = total.value_or(0) + time.microseconds;
  }
  return true;
}

} // namespace pumice
