// The plan's steps and kernels as a program.
#include "EmitPlan.h"

#include "DeviceMemory.h"
#include "pumice/IR/Edit.h"
#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {
namespace {

/// Multiplications and additions, counted as a profile does: those of products, or one per element.
Expr flopsOf(const Kernel &kernel, const Launch &launch) {
  Expr results = 1;
  for (const Span &span : launch.positions)
    results *= span.end - span.begin;
  if (kernel.kind == KernelKind::Attention)
    return 2 * kernel.batch.count() * kernel.rows.count() * kernel.inner.variables[0]->operands[0] *
           (kernel.inner.variables[1]->operands[0] + kernel.columns.count());
  return results * kernel.inner.count() * (kernel.kind == KernelKind::Product ? 2 : 1);
}

class StepEmitter {
public:
  /// Comes before the graph's kernels are added, and numbers them after those that are there.
  StepEmitter(ProgramBuilder &builder, const CompiledGraph &compiled, const DeviceMemory &memory,
              const std::vector<SourceNode> &nodes)
      : builder_(builder), flat_(builder.flat()), graph_(*compiled.graph), fused_(compiled.fused),
        code_(compiled.code), memory_(memory), nodes_(nodes),
        firstKernel_(builder.device().kernels.size()) {}

  void add(const Step &step) {
    if (step.kind == Step::Kind::Host)
      builder_.addHostStep(step.value);
    else if (step.kind == Step::Kind::Segment)
      addSegment(step.kernels);
    else
      addTransfer(step.value, step.kind == Step::Kind::Upload);
  }

private:
  uint32_t expression(Expr value) { return builder_.expression(value); }

  void addTransfer(ValueId id, bool toDevice) {
    const Storage &storage = fused_.tensors.at(id);
    Expr row = storage.order.empty() ? 1 : graph_[id].shape[storage.order.back()];
    int64_t bytes = byteSize(storage.element);
    std::array fields = {builder_.hostTensor(id), expression(storage.offset),
                         expression(row * bytes), expression(roundUp(row, kLanes) * bytes)};
    builder_.addStep(fb::CreateTransfer(flat_, toDevice, fields[0], memory_.addressOf(id).resource,
                                        fields[1], fields[2], fields[3]));
  }

  void addSegment(const std::vector<size_t> &kernels) {
    Offsets<fb::Dispatch> dispatches;
    bool writesState = false, barrier = false;
    for (size_t position : kernels) {
      const PlacedKernel &placed = fused_.kernels[position];
      for (size_t launch = 0; launch < placed.launches.size(); ++launch) {
        barrier |= placed.launches[launch].barrierBefore;
        for (const Variant &variant : code_.variants[position])
          dispatches.push_back(dispatch(placed, variant, launch, std::exchange(barrier, false)));
      }
      for (const Operand &operand : placed.operands)
        writesState |= operand.writes && fused_.tensors.at(operand.tensor).home == Home::State;
    }
    std::optional<fb::StatusWord> status;
    if (fused_.status)
      status.emplace(memory_.addressOf(*fused_.status).resource,
                     fused_.tensors.at(*fused_.status).offset);
    builder_.addStep(
        fb::CreateSegmentDirect(flat_, &dispatches, writesState, status ? &*status : nullptr));
  }

  flatbuffers::Offset<fb::Dispatch> dispatch(const PlacedKernel &placed, const Variant &variant,
                                             size_t number, bool barrier) {
    const Launch &launch = placed.launches[number];
    std::vector<fb::Binding> bindings;
    bindings.reserve(launch.bindings.size() + 1);
    for (const Binding &binding : launch.bindings) {
      auto operand = std::ranges::find(placed.operands, bindings.size(), &Operand::binding);
      auto [resource, shift] = memory_.addressOf(operand->tensor);
      uint32_t offset = expression(binding.begin + shift);
      bindings.emplace_back(resource, offset,
                            expression(binding.end ? *binding.end - binding.begin : -1));
    }
    if (code_.shaders[variant.shader].usesUniforms)
      bindings.emplace_back(0, expression(0), expression(0));

    std::vector<fb::Access> accesses;
    Expr bytes;
    for (size_t position = 0; position < placed.operands.size(); ++position) {
      const Operand &operand = placed.operands[position];
      const Storage &storage = fused_.tensors.at(operand.tensor);
      Span window = launch.windows[position];
      if (operand.tensor == fused_.status)
        continue;
      auto [resource, shift] = memory_.addressOf(operand.tensor);
      uint32_t offset = expression(storage.offset + shift + window.begin);
      accesses.emplace_back(resource, offset, expression(window.end - window.begin),
                            storage.texture.has_value(), operand.writes);
      bytes += window.end - window.begin;
    }

    std::vector<uint32_t> pushed, grid;
    for (Expr word : variant.pushConstants[number])
      pushed.push_back(expression(word));
    for (Expr count : variant.schedule.grids[number])
      grid.push_back(expression(count));
    Offsets<flatbuffers::String> nodes;
    for (NodeId node : nodesOf(graph_, placed))
      nodes.push_back(flat_.CreateSharedString(nodes_[node].name));
    uint32_t flops = expression(flopsOf(placed.kernel, launch));
    const std::vector<NodeId> &anchor = graph_[placed.kernel.members.front()].sources;
    const SourceNode &main = anchor.empty() ? SourceNode() : nodes_[anchor.back()];
    flatbuffers::Optional<uint32_t> rounds;
    if (!variant.schedule.rounds.empty())
      rounds = expression(variant.schedule.rounds[number]);
    return fb::CreateDispatchDirect(flat_, firstKernel_ + variant.shader, &bindings, &pushed, &grid,
                                    barrier, &accesses, &nodes, flops, expression(bytes),
                                    main.op.c_str(), main.module.c_str(), rounds);
  }

  ProgramBuilder &builder_;
  flatbuffers::FlatBufferBuilder &flat_;
  const Graph &graph_;
  const FusedGraph &fused_;
  const Code &code_;
  const DeviceMemory &memory_;
  const std::vector<SourceNode> &nodes_;
  size_t firstKernel_;
};

void addKernels(ProgramBuilder &builder, const FusedGraph &fused, const Code &code) {
  size_t first = builder.device().kernels.size();
  builder.device().kernels.resize(first + code.shaders.size());
  for (size_t position = 0; position < fused.kernels.size(); ++position) {
    for (const Variant &variant : code.variants[position]) {
      flatbuffers::Offset<fb::Kernel> &kernel = builder.device().kernels[first + variant.shader];
      if (!kernel.IsNull())
        continue;
      const Shader &shader = code.shaders[variant.shader];
      std::vector<fb::BindingKind> kinds;
      for (const Binding &binding : fused.kernels[position].launches[0].bindings)
        kinds.push_back(!binding.isImage ? fb::BindingKind::StorageBuffer
                        : binding.writes ? fb::BindingKind::StorageImage
                                         : fb::BindingKind::SampledImage);
      if (shader.usesUniforms)
        kinds.push_back(fb::BindingKind::Uniforms);
      flatbuffers::FlatBufferBuilder &flat = builder.flat();
      auto spirv = builder.stores().sharedSpirv(flat, shader.spirv);
      auto name = flat.CreateString(variant.schedule.description());
      kernel = fb::CreateKernel(flat, name, spirv, flat.CreateVector(kinds), variant.pushedWords(),
                                shader.needs.subgroupSize, /*takes_first_workgroup=*/true);
    }
  }
}

void addUniformsAndFailures(ProgramBuilder &builder, const Code &code) {
  for (const UniformWord &word : code.uniforms)
    builder.device().uniforms.emplace_back(builder.expression(word.value),
                                           static_cast<fb::UniformKind>(word.kind));
  for (size_t position = 0; position < code.failures.size(); ++position)
    invariant(builder.failure(code.failures[position]) == position, "failures are numbered twice");
}

} // namespace

std::vector<NodeId> nodesOf(const Graph &graph, const PlacedKernel &placed) {
  const Kernel &kernel =
      placed.fewRows && hasFewRows(placed.kernel) == 1 ? *placed.fewRows : placed.kernel;
  Value all;
  for (ValueId member : kernel.members)
    absorbSources(all, graph[member]);
  std::ranges::sort(all.sources);
  return all.sources;
}

EncodedPlan emitPlan(const CompiledPlan &plan, flatbuffers::FlatBufferBuilder &flat,
                     StoreTable &stores) {
  const Module &module = *plan.module;
  std::span<const CompiledGraph> graphs = plan.graphs;
  std::map<const Graph *, std::map<ValueId, ValueId>> packed;
  for (const CompiledGraph &compiled : graphs)
    packed[compiled.graph] = packWeights(*compiled.graph, compiled.fused);
  const Graph &outermost = module.entry();
  ProgramBuilder builder(module, flat, stores);
  for (ValueId id = 0; id < outermost.values.size(); ++id)
    if (outermost[id].is<prim::State>() && !outermost[id].onCpu)
      builder.keepOnDevice(id);
  if (std::ranges::any_of(
          graphs, [](const CompiledGraph &compiled) { return !compiled.fused.kernels.empty(); })) {
    addUniformsAndFailures(builder, graphs.back().code);
    addRequirements(builder, graphs, plan.target);
  }

  auto emitGraph = [&](const Graph &graph, ProgramBuilder &into) {
    const CompiledGraph &compiled = *std::ranges::find(graphs, &graph, &CompiledGraph::graph);
    DeviceMemory memory(into, graph, compiled.fused, packed[&graph]);
    StepEmitter steps(into, compiled, memory, module.nodes);
    addKernels(into, compiled.fused, compiled.code);
    for (const Step &step : compiled.fused.steps)
      steps.add(step);
  };
  builder.emitBlocksWith(emitGraph);
  emitGraph(outermost, builder);
  return builder.finish(plan.name);
}

} // namespace pumice
