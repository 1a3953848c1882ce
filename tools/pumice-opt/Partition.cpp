#include "Pass.h"

#include "pumice/Partition/Partition.h"
#include "pumice/Support/Text.h"

namespace pumice::opt {

static void listRegions(Session &session) {
  auto names = [&](const std::vector<ValueId> &ids) {
    std::string text;
    for (ValueId id : ids)
      text += " %" + session.module.entry()[id].name;
    return text;
  };
  for (const Region &region : partition(session.module.entry())) {
    session.findings += concat(region.onCpu ? "cpu:" : "gpu:", names(region.values), "\n");
    if (!region.crossing.empty())
      session.findings +=
          concat("  receives", names(region.crossing), " (", region.crossingBytes, " bytes)\n");
  }
}

static const PassRegistration registration({"partition", "List the GPU and CPU regions",
                                            listRegions});

} // namespace pumice::opt
