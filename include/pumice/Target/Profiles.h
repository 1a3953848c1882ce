// Where targets come from: built-in profiles, JSON files and this machine's devices.
#pragma once

#include "pumice/Target/Target.h"

namespace pumice {

/// What `--target` means: a built-in profile, `native`, or the path of a target file.
Target findTarget(std::string_view nameOrPath);

/// Does not include `native`.
std::vector<std::string> builtInTargetNames();

/// Describes the device with this index or name. Empty means the one that programs run on.
Target nativeTarget(std::string_view device = {});

/// Reads the text of a target file. Errors name `origin`, whose stem is the default name.
Target parseTarget(std::string_view json, std::string_view origin);

/// The text of a target file that holds every field.
std::string toJson(const Target &target);

} // namespace pumice
