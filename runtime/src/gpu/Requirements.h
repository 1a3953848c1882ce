#pragma once

#include "gpu/PhysicalDevice.h"
#include "program/Schema.h"

namespace pumice::engine {

/// The features to enable: those that the program lists, and those that its kernels imply.
Names requiredFeatures(const fb::Program &program);

/// Refuses a device that lacks anything that the program declares or visibly needs, naming it all.
void checkRequirements(const fb::Program &program, const PhysicalDevice &device);

/// The size of the uniform buffer, whose elements are ivec4.
uint64_t uniformsSize(const fb::Program &program);

} // namespace pumice::engine
