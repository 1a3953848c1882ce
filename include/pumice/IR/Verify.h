#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// Says which rule of `Graph.h` or `Primitives.h` a port, a guard or a live value breaks, if one
/// does.
std::optional<std::string> findDefect(const Module &module);

} // namespace pumice
