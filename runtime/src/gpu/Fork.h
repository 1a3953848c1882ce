// A forked child has none of a driver's threads, so a driver that its parent opened would hang it.
#pragma once

namespace pumice::engine {

/// Call before opening a driver. Refuses if `driverIsInherited`.
void noteDriverOpened();
/// Whether an ancestor of this process opened a driver before it forked. Vulkan objects must then
/// be left alone, even to destroy them.
bool driverIsInherited();
void refuseInheritedDriver();

} // namespace pumice::engine
