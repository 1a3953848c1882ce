// Reads what `bench --profile --json` wrote, and gives its times to a report's kernels.
#include "Phrases.h"
#include "pumice/Report/Formats.h"
#include "pumice/Support/Error.h"

#include <llvm/Support/MemoryBuffer.h>
#include <map>
#include <nlohmann/json.hpp>

namespace pumice {
namespace {

/// One dispatch of a profiled call.
struct KernelTime {
  std::vector<std::string> nodes;
  double microseconds;
};

/// False if a dispatch is none of the report's. A call may run another variant of a kernel, so
/// dispatches are known by their nodes, not by name.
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

} // namespace

void addProfile(std::span<NamedReport> reports, const std::string &path, uint64_t programChecksum) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    fail(ErrorKind::BadInput, "cannot read '", path, "': ", file.getError().message());
  std::vector<KernelTime> times;
  std::string checksum;
  TimeTotals totals;
  auto timed = reports.begin();
  try {
    nlohmann::ordered_json json =
        nlohmann::ordered_json::parse((*file)->getBufferStart(), (*file)->getBufferEnd());
    checksum = json.value("checksum", "");
    if (reports.size() > 1)
      timed = std::ranges::find(reports, json.value("entry_point", ""), &NamedReport::name);
    for (const nlohmann::ordered_json &entry : json.at("profile")) {
      times.push_back({entry.at("nodes").get<std::vector<std::string>>(),
                       entry.at("microseconds").get<double>()});
      totals.add(entry.value("op", ""), entry.value("module", ""), times.back().microseconds);
    }
  } catch (const nlohmann::ordered_json::exception &) {
    fail(ErrorKind::BadInput, "'", path,
         "' is not a profile. Write one with `pumice bench PROGRAM --profile --json`.");
  }
  if (checksum != toString(programChecksum) || timed == reports.end() ||
      !assignTimes(timed->report, times))
    fail(ErrorKind::BadInput, "'", path,
         "' is a profile of another program. Give `explain` the model and all the flags that the "
         "profiled program was lowered with.");
  timed->report.timeTotals = std::move(totals);
}

} // namespace pumice
