#pragma once

#include "Archive/Json.h"
#include "pumice/IR/Graph.h"

namespace pumice {

/// A node's name, operator, module and source line.
SourceNode readProvenance(const Json &node);

} // namespace pumice
