#pragma once

#include "gpu/Device.h"
#include "program/Schema.h"

namespace pumice::engine {

/// The features that the plan lists, and those that its kernels imply.
Names requiredFeatures(const fb::Plan &plan);

/// All that the plan declares or visibly needs and the device lacks, as a phrase for each.
std::vector<std::string> unmetRequirements(const fb::Plan &plan, const Device &device);

/// The size of the uniform buffer, whose elements are ivec4.
uint64_t uniformsSize(const fb::Plan &plan);

} // namespace pumice::engine
