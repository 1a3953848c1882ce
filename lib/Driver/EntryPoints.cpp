#include "pumice/Driver/EntryPoints.h"

#include "Placement.h"
#include "SharedState.h"
#include "pumice/format/container.h"

#include <algorithm>

namespace pumice {
namespace {

ProgramFacts factsOf(const CompileOptions &options) {
  return {options.target.name, options.flags, options.metadata,
          options.precision == Precision::Fp16};
}

} // namespace

Compilation compile(const Model &model, const CompileOptions &options) {
  Compilation result = compileEntryPoint(format::kSoleEntryPoint, model, options);
  if (!hasUnsupportedNodes(*result.module))
    result.program = emitProgram(std::span(&result.entryPoint, 1), factsOf(options));
  return result;
}

ProgramCompilation compileProgram(std::span<const NamedModel> models,
                                  const CompileOptions &options) {
  CompileOptions shared = options;
  shared.lowering.sharedState = sharedStateOf(models);
  if (models.size() > 1)
    shared.lowering.flagUses = FlagUses::ofSeveralModels();

  ProgramCompilation result;
  for (const NamedModel &named : models) {
    try {
      result.entryPoints.push_back(compileEntryPoint(named.name, named.model, shared));
    } catch (const Error &error) {
      if (models.size() == 1)
        throw;
      fail(error.kind(), "in the entry point '", named.name, "': ", error.what());
    }
  }
  if (std::ranges::any_of(result.entryPoints, [](const Compilation &each) {
        return hasUnsupportedNodes(*each.module);
      }))
    return result;
  shared.lowering.flagUses.refuseUnused();

  std::vector<CompiledEntryPoint> entryPoints;
  for (Compilation &compilation : result.entryPoints)
    entryPoints.push_back(std::move(compilation.entryPoint));
  ProgramFacts facts = factsOf(options);
  for (const NamedModel &named : models)
    facts.metadata.insert(named.model.metadata.begin(), named.model.metadata.end());
  result.program = emitProgram(entryPoints, facts);
  return result;
}

std::vector<NamedReport> reportsOn(const ProgramCompilation &compilation,
                                   std::span<const NamedModel> models,
                                   const CompileOptions &options) {
  std::vector<NamedReport> reports;
  for (const NamedModel &named : models) {
    Report report =
        reportOn(compilation.entryPoints[reports.size()], named.model, options, named.fileName);
    if (compilation.program)
      report.programBytes = compilation.program->size();
    reports.push_back({named.name, std::move(report)});
  }
  return reports;
}

} // namespace pumice
