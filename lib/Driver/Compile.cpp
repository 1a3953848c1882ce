#include "pumice/Driver/Compile.h"

#include "Placement.h"
#include "pumice/Transforms/Passes.h"
#include "pumice/format/container.h"

namespace pumice {

namespace {

/// Optimises and plans, moving to the CPU any node that turns out not to fit the target.
FusedGraph planOnTarget(Module &module, Graph &graph, const CompileOptions &options) {
  while (true) {
    Graph optimized = graph;
    optimize(optimized, options.target);
    std::vector<Eviction> evictions;
    FusedGraph fused = makePlan(optimized, options.target,
                                {options.storage, options.precision == Precision::Fp16}, evictions);
    if (evictions.empty()) {
      graph = std::move(optimized);
      return fused;
    }
    moveToCpu(module, graph, evictions);
  }
}

} // namespace

Compilation compileEntryPoint(std::string name, const Model &model, const CompileOptions &options) {
  options.onStage("Lowering operators");
  Compilation result{std::make_unique<Module>(lowerToPrimitives(model, options.lowering))};
  Module &module = *result.module;
  if (options.quantization && !hasUnsupportedNodes(module))
    quantizeWeights(module, *options.quantization, options.lowering.flagUses);
  markFoldedNodes(module);

  options.onStage("Planning");
  std::vector<CompiledGraph> graphs;
  for (FunctionId function : module.liveFunctions()) {
    Graph &graph = module.functions[function];
    graphs.push_back({&graph, planOnTarget(module, graph, options)});
  }
  if (options.requireGpu)
    refuseCpuNodes(module);

  options.onStage("Compiling kernels");
  CodeOptions codeOptions{options.precision == Precision::Fp16, options.tileRank};
  for (CompiledGraph &compiled : graphs) {
    compiled.code = generateShaders(*compiled.graph, compiled.fused, options.target, codeOptions);
    compileShaders(compiled.code);
    codeOptions.previous = &compiled.code;
    for (const std::vector<Variant> &variants : compiled.code.variants)
      for (const Variant &variant : variants)
        if (variant.choice)
          result.tileChoices[variant.description] = *variant.choice;
    result.device.append(describeDeviceWork(*compiled.graph, compiled.fused, compiled.code));
  }
  result.regions = graphs.front().fused.regions;
  result.entryPoint = {std::move(name), &module};
  result.entryPoint.plans.push_back({format::kBaselinePlan, options.target, std::move(graphs)});
  return result;
}

Report reportOn(const Compilation &compilation, const Model &model, const CompileOptions &options,
                std::string modelName) {
  Report report = describe(model, *compilation.module, compilation.regions, compilation.device);
  report.model = std::move(modelName);
  report.target = options.target.name;
  report.precision = options.precision == Precision::Fp16 ? "fp16" : "fp32";
  if (compilation.program)
    report.programBytes = compilation.program->size();
  return report;
}

} // namespace pumice
