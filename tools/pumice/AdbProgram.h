// What `verify` and `tune` do with a program on an Android device.
#pragma once

#include "Adb.h"

#include "pumice/Verify/Verify.h"

namespace pumice::cli {

/// `device` is the GPU's index or name there. The session must outlive the result.
std::unique_ptr<RemoteProgram> sendProgram(const AdbSession &session, const std::string &device,
                                           std::span<const std::byte> bytes,
                                           const std::optional<std::string> &entryPoint);

/// Samples of each kernel's time, by its name.
using KernelSeconds = std::map<std::string, std::vector<double>>;

/// Without a call, the inputs are made up.
KernelSeconds profileOverAdb(const AdbSession &session, const std::string &programPath,
                             const std::optional<std::string> &callPath);

} // namespace pumice::cli
