// Learning from typical calls, which run on the CPU executor in the model's own dtypes.
#pragma once

#include "pumice/Driver/Compile.h"
#include "pumice/pumice.hpp"

namespace pumice {

/// Sets the inputs of an instance of the program, and runs it. They must last until the next call.
using TypicalCall = std::function<void(const runtime::Program &, runtime::Instance &)>;

/// Packs the weights that the options quantize into their library, unless it has them. Without
/// calls some are made up, which show the sizes of activations. Real ones also show how those go
/// together, so that each column can make up for the rounding of others.
void calibrateWeights(const Model &model, const CompileOptions &options,
                      std::span<const TypicalCall> calls);

/// Gives an `fp32Reason` to each node whose values in these calls come near the limits of a half.
void calibratePrecision(Model &model, const CompileOptions &options,
                        std::span<const TypicalCall> calls);

} // namespace pumice
