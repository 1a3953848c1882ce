// Several models as the entry points of one program.
#pragma once

#include "pumice/Driver/Compile.h"
#include "pumice/Report/Formats.h"

namespace pumice {

struct NamedModel {
  /// Of its entry point.
  std::string name;
  /// Only shown.
  std::string fileName;
  Model model;
};

struct ProgramCompilation {
  /// One for each model, with no program of its own.
  std::vector<Compilation> entryPoints;
  /// Nothing if a node is unsupported, which only LoweringOptions::keepGoing allows.
  std::optional<ProgramFile> program;
};

/// Equal weights are stored once, and buffers of one name are one state.
ProgramCompilation compileProgram(std::span<const NamedModel> models,
                                  const CompileOptions &options);

std::vector<NamedReport> reportsOn(const ProgramCompilation &compilation,
                                   std::span<const NamedModel> models,
                                   const CompileOptions &options);

} // namespace pumice
