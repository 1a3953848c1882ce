#include "gpu/Fork.h"

#include "support/Failure.h"
#include "support/Platform.h"

#include <atomic>

namespace pumice::engine {
namespace {

constexpr uint32_t kNeverOpened = UINT32_MAX;
std::atomic<uint32_t> forkCountAtOpening = kNeverOpened;

} // namespace

void noteDriverOpened() {
  refuseInheritedDriver();
  forkCountAtOpening = forkCount();
}

bool driverIsInherited() {
  uint32_t opened = forkCountAtOpening;
  return opened != kNeverOpened && opened != forkCount();
}

void refuseInheritedDriver() {
  if (driverIsInherited())
    raise(PUMICE_ERROR_FORKED,
          "this process was forked from one that had used the GPU, and a Vulkan driver does not "
          "survive a fork. Fork before the first program is loaded, or start the process afresh, "
          "as Python's multiprocessing does with the 'spawn' method.");
}

} // namespace pumice::engine
