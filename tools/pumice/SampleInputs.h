#pragma once

#include "Npz.h"

#include <optional>

namespace pumice::cli {

/// Inputs for the program in this file, at modest sizes that it accepts. Floats are random between
/// -1 and 1. Every integer and boolean element is `fill`.
Arrays sampleInputs(const std::string &programPath, uint8_t fill,
                    const std::optional<std::string> &entryPointName = {});

} // namespace pumice::cli
