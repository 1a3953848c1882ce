#include "pumice/Driver/Compile.h"

#include "Placement.h"
#include "pumice/Emit/ProgramBuilder.h"

namespace pumice {

Compilation compile(const Model &model, const CompileOptions &options) {
  options.onStage("Lowering operators");
  LoweringOptions lowering = options.lowering;
  lowering.cpuOnly = true;
  Compilation result{std::make_unique<Graph>(lowerToPrimitives(model, lowering))};
  Graph &graph = *result.graph;
  markFoldedNodes(graph);
  if (options.requireGpu)
    refuseCpuNodes(graph);
  result.regions = partition(graph);
  if (hasUnsupportedNodes(graph))
    return result;

  ProgramBuilder builder(graph, options.target.name);
  for (const Region &region : result.regions)
    for (ValueId id : region.values)
      builder.addHostStep(id);
  result.program = builder.finish();
  return result;
}

Report reportOn(const Compilation &compilation, const Model &model, const CompileOptions &options,
                std::string modelName) {
  Report report = describe(model, *compilation.graph, compilation.regions, compilation.device);
  report.model = std::move(modelName);
  report.target = options.target.name;
  report.precision = options.precision == Precision::Fp16 ? "fp16" : "fp32";
  if (compilation.program)
    report.programBytes = compilation.program->size();
  return report;
}

} // namespace pumice
