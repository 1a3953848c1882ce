#pragma once

#include <nlohmann/json_fwd.hpp>

namespace pumice::cli {

/// Prints for a reader what `bench --json` would print.
void printTimings(const nlohmann::ordered_json &result);

} // namespace pumice::cli
