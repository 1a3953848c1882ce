// The tables around the plans.
#include "EmitPlan.h"

namespace pumice {
namespace {

flatbuffers::Offset<fb::EntryPoint> emitEntryPoint(const CompiledEntryPoint &entryPoint,
                                                   flatbuffers::FlatBufferBuilder &flat,
                                                   StoreTable &stores) {
  // The baseline has the fewest bindings, so it decides which weights and state lie side by side.
  EncodedPlan last = emitPlan(entryPoint.plans.back(), flat, stores);
  Offsets<fb::Plan> plans;
  for (const CompiledPlan &plan : std::span(entryPoint.plans).first(entryPoint.plans.size() - 1))
    plans.push_back(emitPlan(plan, flat, stores).plan);
  plans.push_back(last.plan);
  Offsets<fb::CpuNode> cpuNodes;
  for (const SourceNode &node : entryPoint.module->nodes) {
    if (node.placement != Placement::Cpu)
      continue;
    std::array texts = {flat.CreateSharedString(node.name), flat.CreateSharedString(node.op),
                        flat.CreateSharedString(node.module), flat.CreateSharedString(node.reason)};
    cpuNodes.push_back(fb::CreateCpuNode(flat, texts[0], texts[1], texts[2], texts[3]));
  }
  const Graph &graph = entryPoint.module->entry();
  return fb::CreateEntryPointDirect(flat, entryPoint.name.c_str(), &last.inputs, &last.outputs,
                                    graph.inputStructure.c_str(), graph.outputStructure.c_str(),
                                    &plans, &cpuNodes);
}

} // namespace

ProgramFile emitProgram(std::span<const CompiledEntryPoint> entryPoints,
                        const ProgramFacts &facts) {
  flatbuffers::FlatBufferBuilder flat;
  StoreTable table(/*severalModels=*/entryPoints.size() > 1);
  Offsets<fb::EntryPoint> encoded;
  for (const CompiledEntryPoint &entryPoint : entryPoints)
    encoded.push_back(emitEntryPoint(entryPoint, flat, table));

  Offsets<flatbuffers::String> options;
  for (const std::string &option : facts.options)
    options.push_back(flat.CreateString(option));
  Offsets<fb::Metadata> metadata;
  for (const auto &[key, value] : facts.metadata) {
    flatbuffers::Offset<flatbuffers::String> name = flat.CreateString(key);
    metadata.push_back(fb::CreateMetadata(flat, name, flat.CreateString(value)));
  }
  Offsets<fb::Store> stores = table.encodeStores(flat);
  Offsets<fb::NamedTensor> states = table.encodeStates(flat);
  Offsets<fb::NamedTensor> replaceable = table.encodeReplaceable(flat, facts.usesHalves);
  fb::FinishProgramBuffer(flat, fb::CreateProgramDirect(flat, facts.target.c_str(), PUMICE_VERSION,
                                                        &options, &metadata, &encoded, &stores,
                                                        &states, &replaceable));
  auto bytes = std::as_bytes(std::span(flat.GetBufferPointer(), flat.GetSize()));
  return {{bytes.begin(), bytes.end()}, table.takeBlobs()};
}

} // namespace pumice
