#include "Command.h"

int main(int argc, char **argv) {
  return pumice::cli::runTool({.name = "pumice-device",
                               .summary = "Runs programs from `pumice lower` on this device.",
                               .examples = "pumice devices --json > phone.json\n"
                                           "pumice run model.pumice call.npz -o results\n"
                                           "pumice bench model.pumice"},
                              argc, argv);
}
