#pragma once

#include "pumice/Target/Profiles.h"
#include "pumice/pumice.hpp"

namespace pumice::cli {

/// Describes the device with this index or name. Empty means the one that programs run on.
inline Target nativeTarget(const std::string &device = {}) {
  const runtime::Devices devices;
  return targetOfDevice(devices[devices.select(device)]);
}

/// What `--target` means.
inline Target chooseTarget(const std::string &nameOrPath, const std::string &device = {}) {
  return nameOrPath == "native" ? nativeTarget(device) : findTarget(nameOrPath);
}

} // namespace pumice::cli
