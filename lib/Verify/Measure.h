#pragma once

#include "pumice/Verify/Verify.h"

namespace pumice {

/// Integers must be equal. Floats may be off by `tolerance` times the largest finite magnitude of
/// `reference`. With `allowMasks`, a hugely negative element may be any other such.
Deviation measureDeviation(const pumice_value &actual, const pumice_value &reference,
                           double tolerance, bool allowMasks = false);

/// The largest finite magnitude that a half cannot hold, leaving masks aside.
std::optional<double> overflowOfHalves(const pumice_value &value);

} // namespace pumice
