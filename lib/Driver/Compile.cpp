#include "pumice/Driver/Compile.h"

#include "Placement.h"
#include "pumice/Emit/EmitProgram.h"
#include "pumice/Transforms/Passes.h"

namespace pumice {

namespace {

/// Optimises and plans, moving to the CPU any node that turns out not to fit the target.
Plan planOnTarget(Graph &graph, const CompileOptions &options) {
  while (true) {
    Graph optimized = graph;
    optimize(optimized, options.target);
    std::vector<Eviction> evictions;
    Plan plan = makePlan(optimized, options.target,
                         {options.storage, options.precision == Precision::Fp16}, evictions);
    if (evictions.empty()) {
      graph = std::move(optimized);
      return plan;
    }
    moveToCpu(graph, evictions);
  }
}

} // namespace

Compilation compile(const Model &model, const CompileOptions &options) {
  options.onStage("Lowering operators");
  Compilation result{std::make_unique<Graph>(lowerToPrimitives(model, options.lowering))};
  Graph &graph = *result.graph;
  if (options.quantization && !hasUnsupportedNodes(graph))
    quantizeWeights(graph, *options.quantization);
  markFoldedNodes(graph);

  options.onStage("Planning");
  Plan plan = planOnTarget(graph, options);
  if (options.requireGpu)
    refuseCpuNodes(graph);

  options.onStage("Compiling kernels");
  Code code = generateShaders(graph, plan, options.target,
                              {options.precision == Precision::Fp16, options.tileRank});
  compileShaders(code);
  for (const std::vector<Variant> &variants : code.variants)
    for (const Variant &variant : variants)
      if (variant.choice)
        result.tileChoices[variant.description] = *variant.choice;
  result.regions = plan.regions;
  result.device = describeDeviceWork(graph, plan, code);
  if (!hasUnsupportedNodes(graph))
    result.program = emitProgram(graph, plan, code, options.target);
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
