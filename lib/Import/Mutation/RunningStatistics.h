#pragma once

#include "Mutation/NodeWriter.h"

namespace pumice {

/// In training mode a batch or instance norm also updates its running statistics, which its schema
/// does not show. Takes them from such a node, and returns nodes that update them in place.
std::vector<ModelNode> takeStatisticsUpdates(NodeWriter &out, ModelNode &node);

} // namespace pumice
