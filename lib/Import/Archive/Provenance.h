#pragma once

#include "Archive/Json.h"
#include "pumice/IR/Graph.h"

namespace pumice {

/// A node's name, operator, module and source line.
SourceNode readProvenance(const Json &node);

/// The ATen operator that a decomposition made the node from. Empty if there is none.
std::string readFormerOperator(const Json &node);

} // namespace pumice
