#pragma once

#include "pumice/Verify/Verify.h"

namespace pumice {

/// Sets the divergence and the overflow for the last of `calls`. It runs them all again, in a model
/// whose outputs also hold the result of each kernel of `tested`.
void locateDifference(const Model &model, const VerifyOptions &options, const Compilation &tested,
                      std::span<const TestCall> calls, Verification &verification);

} // namespace pumice
