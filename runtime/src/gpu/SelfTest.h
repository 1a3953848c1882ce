#pragma once

#include "gpu/Device.h"

namespace pumice::engine {

/// Drivers advertise subgroups and matrices that they get wrong. This runs a small kernel with a
/// known answer for each that the plan uses, once for each device, and gives a phrase for each that
/// failed. The device must meet the plan's requirements.
std::vector<std::string> failedSelfTests(const fb::Plan &plan, const Device &device);

} // namespace pumice::engine
