#pragma once

#include "pumice/Driver/Compile.h"

namespace pumice {

/// Runs the stages from patterns to SPIR-V, for the target and for each of its faster plans. The
/// last plan is the baseline, which rewrites `module` itself.
std::vector<CompiledPlan> compilePlans(Module &module, const CompileOptions &options);

} // namespace pumice
