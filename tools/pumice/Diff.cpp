#include "LoweringFlags.h"
#include "Outline.h"

#include "pumice/Report/TextWriter.h"
#include "pumice/Support/Error.h"

#include <cstdio>
#include <set>

namespace pumice::cli {
namespace {

std::vector<std::string> newOnTheCpu(const Outline &old, const Outline &updated) {
  if (!old.namesCpuNodes || !updated.namesCpuNodes) {
    if (updated.cpuKernels <= old.cpuKernels)
      return {};
    return {concat(counted(updated.cpuKernels, "CPU kernel"), " in place of ", old.cpuKernels)};
  }
  std::multiset<std::string> before;
  for (const Outline::CpuNode &node : old.cpuNodes)
    before.insert(node.place);
  std::vector<std::string> added;
  for (const Outline::CpuNode &node : updated.cpuNodes)
    if (before.extract(node.place).empty())
      added.push_back(node.description);
  return added;
}

class Diff : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(old_, {.names = "OLD",
                          .help = "A program, or a report from `pumice lower --report`",
                          .required = true});
    parameters.add(new_, {.names = "NEW", .help = "Another of the same kind", .required = true});
    parameters.add(failsOnCpu_,
                   {"--fail-on-cpu", "Exits with 1 if NEW has a node on the CPU that OLD has not"});
    parameters.add(json_, {"--json", "Prints JSON"});
  }

  int run() override {
    Outline old = readOutline(old_), updated = readOutline(new_);
    if (old.isProgram != updated.isProgram)
      fail(ErrorKind::Usage, "'", old.isProgram ? old_ : new_, "' is a program and '",
           old.isProgram ? new_ : old_, "' is a report. Give two of one kind.");
    Comparison comparison{old_, new_, compareDecisions(old.decisions, updated.decisions),
                          newOnTheCpu(old, updated)};
    std::string text = json_ ? toJson(comparison) : toText(comparison, wantsColour());
    std::fwrite(text.data(), 1, text.size(), stdout);
    return failsOnCpu_ && !comparison.leftGpu.empty() ? 1 : 0;
  }

private:
  std::string old_;
  std::string new_;
  bool failsOnCpu_ = false;
  bool json_ = false;
};

const Registration<Diff>
    diffRegistration({.name = "diff",
                      .summary = "Compare two programs or two reports",
                      .examples = "pumice diff released.pumice new.pumice --fail-on-cpu\n"
                                  "pumice diff released.json new.json"});

} // namespace
} // namespace pumice::cli
