// Where targets come from: built-in profiles, JSON files and descriptions of devices.
#pragma once

#include "pumice/Target/Target.h"

struct pumice_device_info;

namespace pumice {

/// A built-in profile by its name, or a target file by its path.
Target findTarget(std::string_view nameOrPath);

std::vector<std::string> builtInTargetNames();

/// What a device of the family `target` is known to have if it can run the plan.
Target targetOfPlan(const Target &target, std::string_view plan);

Target targetOfDevice(const pumice_device_info &info);

/// Reads the text of a target file. Errors name `origin`, whose stem is the default name.
Target parseTarget(std::string_view json, std::string_view origin);

/// The text of a target file that holds every field.
std::string toJson(const Target &target);

} // namespace pumice
