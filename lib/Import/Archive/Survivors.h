#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

/// Whether `node` asserts that at least two boxes survive a suppression. torchvision has the tracer
/// assume so, though the operator itself may keep one or none, and so may Pumice's.
bool assertsTwoSurvivors(const ModelNode &node, std::span<const ModelNode> earlier);

} // namespace pumice
