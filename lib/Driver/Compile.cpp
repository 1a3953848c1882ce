#include "pumice/Driver/Compile.h"

#include "Placement.h"
#include "pumice/Emit/EmitProgram.h"
#include "pumice/Transforms/Passes.h"
#include "pumice/format/container.h"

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

/// Plans the graph, and then the blocks of its control flow, each as a graph of its own.
void planAll(Graph &graph, const CompileOptions &options, std::vector<CompiledGraph> &planned) {
  planned.push_back({&graph, planOnTarget(graph, options)});
  forEachBlock(graph, [&](Graph &block) { planAll(block, options, planned); });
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
  std::vector<CompiledGraph> graphs;
  planAll(graph, options, graphs);
  if (options.requireGpu)
    refuseCpuNodes(graph);

  options.onStage("Compiling kernels");
  CodeOptions codeOptions{options.precision == Precision::Fp16, options.tileRank};
  for (CompiledGraph &compiled : graphs) {
    NodeLoan loan(graph, *compiled.graph);
    compiled.code = generateShaders(*compiled.graph, compiled.plan, options.target, codeOptions);
    compileShaders(compiled.code);
    codeOptions.previous = &compiled.code;
    for (const std::vector<Variant> &variants : compiled.code.variants)
      for (const Variant &variant : variants)
        if (variant.choice)
          result.tileChoices[variant.description] = *variant.choice;
    result.device.append(describeDeviceWork(*compiled.graph, compiled.plan, compiled.code));
  }
  result.regions = graphs.front().plan.regions;
  CompiledEntryPoint entryPoint{format::kSoleEntryPoint};
  entryPoint.plans.push_back({format::kBaselinePlan, options.target, std::move(graphs)});
  if (!hasUnsupportedNodes(graph))
    result.program = emitProgram(std::span(&entryPoint, 1), {options.target.name});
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
