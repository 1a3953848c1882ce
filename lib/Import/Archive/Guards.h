// The inputs as `forward` names them, and the guards that are written in those terms.
#pragma once

#include "Archive/Json.h"
#include "pumice/Import/Model.h"

namespace pumice {

/// An argument of `forward`, then the keys, positions and attributes that lead to one input in it.
using InputPath = std::vector<std::string>;

/// One path for each input, in order.
std::vector<InputPath> readInputPaths(const Json &graphModule);

/// Gives a key to each output that lies in a dictionary, a named tuple or a dataclass.
void readOutputKeys(const Json &graphModule, Model &model);

/// Nothing for a guard that always holds or that is only about the example's place in memory.
std::optional<Guard> readGuard(const std::string &code, const Model &model,
                               const std::vector<InputPath> &paths);

} // namespace pumice
