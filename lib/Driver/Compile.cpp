#include "pumice/Driver/Compile.h"

#include "Placement.h"
#include "Plans.h"

namespace pumice {

Compilation compileEntryPoint(std::string name, const Model &model, const CompileOptions &options) {
  options.onStage("Lowering operators");
  Compilation result{std::make_unique<Module>(lowerToPrimitives(model, options.lowering))};
  Module &module = *result.module;
  options.onLowered(module);
  if (options.quantization && !hasUnsupportedNodes(module))
    result.weights =
        quantizeWeights(module, *options.quantization, options.lowering.flagUses, options.onStage);
  markFoldedNodes(module);

  options.onStage("Planning");
  result.entryPoint = {std::move(name), &module, compilePlans(result, options)};
  const std::vector<CompiledGraph> &baseline = result.entryPoint.plans.back().graphs;
  for (const CompiledGraph &compiled : baseline)
    result.device.append(describeDeviceWork(*compiled.graph, compiled.fused, compiled.code));
  result.regions = baseline.front().fused.regions;
  return result;
}

Report reportOn(const Compilation &compilation, const Model &model, const CompileOptions &options,
                std::string modelName) {
  Report report = describe(model, *compilation.module, compilation.regions, compilation.device);
  report.model = std::move(modelName);
  report.weights = compilation.weights;
  report.target = options.target.name;
  report.precision = options.precision == Precision::Fp16 ? "fp16" : "fp32";
  if (compilation.program)
    report.programBytes = compilation.program->size();
  return report;
}

} // namespace pumice
