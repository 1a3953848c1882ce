// Learning from typical calls, which run on the CPU executor in the model's own dtypes.
#pragma once

#include "pumice/Driver/Compile.h"
#include "pumice/pumice.hpp"

namespace pumice {

/// Sets the inputs of an instance of the program, and runs it.
using TypicalCall = std::function<void(const runtime::Program &, runtime::Instance &)>;

/// Makes the calls in order. `addProbes` appends values of float32 to the lowered model and names
/// them. After each call, `take` is given the number and the elements of each.
void probeCalls(const Model &model, const CompileOptions &options,
                std::span<const TypicalCall> calls,
                const std::function<std::vector<ValueId>(Module &)> &addProbes,
                const std::function<void(size_t probe, std::span<const float>)> &take);

/// Gives an `fp32Reason` to each node whose values in these calls come near the limits of a half.
void calibratePrecision(Model &model, const CompileOptions &options,
                        std::span<const TypicalCall> calls);

} // namespace pumice
