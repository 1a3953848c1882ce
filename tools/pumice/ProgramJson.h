#pragma once

#include "program/ProgramFile.h"

#include <nlohmann/json.hpp>

namespace pumice::cli {

/// What `inspect --json` prints. `docs/release.md` lists the fields, and none may ever be removed.
nlohmann::ordered_json describeProgram(const engine::ProgramFile &file);

} // namespace pumice::cli
