#pragma once

#include "pumice/Driver/Compile.h"

namespace pumice {

/// Runs the stages from patterns to SPIR-V, for the target and for each of its faster plans. The
/// last plan is the baseline, which rewrites the compilation's own module.
std::vector<CompiledPlan> compilePlans(Compilation &compilation, const CompileOptions &options);

} // namespace pumice
