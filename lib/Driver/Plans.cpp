#include "Plans.h"

#include "Placement.h"
#include "pumice/Target/Profiles.h"
#include "pumice/Transforms/Passes.h"
#include "pumice/format/container.h"
#include "pumice/format/features.h"

#include <algorithm>

namespace pumice {
namespace {

CompiledPlan compilePlan(std::string name, Module &module, const Target &target,
                         const CompileOptions &options) {
  CompiledPlan plan{std::move(name), target, &module};
  Chooser algorithms(target, options.algorithms), schedules(target, options.schedules);
  std::set<FunctionId> exact;
  for (FunctionId function : module.liveFunctions()) {
    Graph &graph = module.functions[function];
    bool halves = options.precision == Precision::Fp16 && !exact.contains(function);

    matchPatterns(graph, target);
    Algorithms chosen = chooseAlgorithms(graph, algorithms, halves);
    prepareForFusion(graph);
    Precisions precisions = halves ? choosePrecision(graph, module.nodes) : Precisions();
    exact.merge(precisions.exactCallees);
    for (ValueId id : graph.liveValues())
      for (FunctionId callee : halves ? std::vector<FunctionId>() : graph[id].callees())
        exact.insert(callee);
    FusedGraph fused = fuseGraph(graph, {module.nodes, target, options.storage,
                                         std::move(precisions), algorithms, std::move(chosen)});
    Code code = generateShaders(
        graph, fused, chooseSchedules(graph, fused, schedules),
        {halves, target.preciseIsSlow, plan.graphs.empty() ? nullptr : &plan.graphs.back().code});

    markMovedNodes(module, fused.algorithms.movedToCpu);
    plan.graphs.push_back({&graph, std::move(fused), std::move(code)});
  }
  return plan;
}

auto layoutOfState(const CompiledPlan &plan) {
  std::map<std::string, std::pair<DType, std::vector<unsigned>>> layouts;
  const CompiledGraph &outermost = plan.graphs.front();
  for (const auto &[id, storage] : outermost.fused.tensors)
    if (const Value &value = (*outermost.graph)[id]; value.is<prim::State>())
      layouts[value.name] = {storage.element, storage.order};
  return layouts;
}

/// State is stored once, as the baseline lays it out, so another plan must bind each tensor alone.
bool sharesStateWith(const CompiledPlan &plan, const CompiledPlan &baseline) {
  const FusedGraph &fused = plan.graphs.front().fused;
  for (const PlacedKernel &placed : fused.kernels) {
    std::map<size_t, int64_t> offsets;
    for (const Operand &operand : placed.operands)
      if (const Storage &storage = fused.tensors.at(operand.tensor);
          storage.home == Home::State &&
          offsets.emplace(operand.binding, storage.offset).first->second != storage.offset)
        return false;
  }
  return layoutOfState(plan) == layoutOfState(baseline);
}

/// Whether a kernel uses the most demanding features that the plan brings. If none does, the next
/// plan is as good.
bool earnsItsPlace(const CompiledPlan &plan) {
  std::vector<const Needs *> all;
  for (const CompiledGraph &compiled : plan.graphs)
    for (const Shader &shader : compiled.code.shaders)
      all.push_back(&shader.needs);
  auto uses = [&](std::string_view feature) {
    return std::ranges::any_of(
        all, [&](const Needs *needs) { return needs->features.contains(feature); });
  };
  if (plan.target.has(format::kCooperativeMatrix2))
    return uses(format::kCooperativeMatrix2) || uses(format::kQuadFragments);
  return plan.target.has(format::kCooperativeMatrix) ? uses(format::kCooperativeMatrix)
                                                     : !all.empty();
}

/// A plan's estimates suit the devices with its size of subgroup, so it asks for that in any case.
void requireSubgroupSize(CompiledPlan &plan) {
  int64_t size = plan.target.subgroupSize;
  for (CompiledGraph &compiled : plan.graphs) {
    for (Shader &shader : compiled.code.shaders) {
      if (size != 0 && shader.needs.invocations % size == 0) {
        shader.needs.subgroupSize = size;
        return;
      }
    }
  }
}

bool hasHalves(const Module &module, const CompileOptions &options) {
  return options.precision == Precision::Fp16 ||
         std::ranges::any_of(module.functions, [](const Graph &graph) {
           return std::ranges::count(graph.values, DType::F16, &Value::dtype) > 0;
         });
}

} // namespace

std::vector<CompiledPlan> compilePlans(Compilation &compilation, const CompileOptions &options) {
  Module &module = *compilation.module;
  std::vector<CompiledPlan> plans;
  if (!options.lowering.cpuOnly && !hasUnsupportedNodes(module)) {
    for (const std::string &name : options.target.plans) {
      Target target = targetOfPlan(options.target, name);
      if (target.has(format::kCooperativeMatrix) && !hasHalves(module, options))
        continue;
      Module &copy = *compilation.copies.emplace_back(std::make_unique<Module>(module));
      plans.push_back(compilePlan(name, copy, target, options));
      requireSubgroupSize(plans.back());
    }
  }
  CompiledPlan baseline = compilePlan(format::kBaselinePlan, module, options.target, options);
  std::erase_if(plans, [&](const CompiledPlan &plan) {
    return !earnsItsPlace(plan) || !sharesStateWith(plan, baseline);
  });
  plans.push_back(std::move(baseline));
  if (options.requireGpu)
    refuseCpuNodes(module);

  options.onStage("Compiling kernels");
  std::vector<Shader *> shaders;
  for (CompiledPlan &plan : plans)
    for (CompiledGraph &compiled : plan.graphs)
      for (Shader &shader : compiled.code.shaders)
        shaders.push_back(&shader);
  compileShaders(shaders);
  return plans;
}

} // namespace pumice
