#include "Adb.h"

int main(int argc, char **argv) {
  using namespace pumice::cli;
  offerOverAdb("bench");
  offerOverAdb("devices");
  return runTool(
      {.name = "pumice",
       .summary = "Compiles a model saved by torch.export, and runs it on any Vulkan GPU.",
       .examples = "pumice lower model.pt2 -o model.pumice\n"
                   "pumice run model.pumice call.npz -o results\n"
                   "pumice lower --help"},
      argc, argv);
}
