#include "ProgramJson.h"

#include "PlanListing.h"
#include "gpu/Requirements.h"
#include "program/NamedTensors.h"
#include "program/Signature.h"

namespace pumice::cli {
namespace {

using engine::list;
using engine::text;
using Description = nlohmann::ordered_json;

Description describeOne(const pumice_port &port) {
  Description bounds = Description::array();
  for (int64_t size : std::span(port.max_shape, port.rank))
    bounds.push_back(size == PUMICE_UNBOUNDED ? Description() : Description(size));
  return {{"name", port.name},
          {"key", port.key ? Description(port.key) : Description()},
          {"type", engine::describePort(port)},
          {"dtype",
           port.kind == PUMICE_TENSOR ? Description(pumice_dtype_name(port.dtype)) : Description()},
          {"min_shape", std::vector(port.min_shape, port.min_shape + port.rank)},
          {"max_shape", bounds}};
}

Description describeOne(const fb::NamedTensor *tensor) {
  return describeOne(engine::portOf(*tensor));
}
Description describeOne(const flatbuffers::String *option) { return option->str(); }
Description describeOne(const fb::Guard *guard) { return text(guard->message()); }

Description describeOne(const fb::CpuNode *node) {
  return {{"name", text(node->name())},
          {"op", text(node->op())},
          {"module", text(node->module_path())},
          {"reason", text(node->reason())}};
}

template <class Range> Description describeEach(const Range &items) {
  Description described = Description::array();
  for (const auto &item : items)
    described.push_back(describeOne(item));
  return described;
}

Description describePlan(const fb::Plan &plan) {
  size_t dispatches = 0, cpuKernels = 0;
  engine::forEachStep(plan, [&](const fb::Step &step) {
    const fb::Segment *segment = step.action_as_Segment();
    dispatches += segment ? list(segment->dispatches()).size() : 0;
    cpuKernels += step.action_as_CpuKernel() ? 1 : 0;
  });
  Description limits = Description::object(), memory = Description::object();
  if (plan.requirements())
    for (const fb::Limit *limit : list(plan.requirements()->limits()))
      limits[text(limit->name())] = limit->at_least();
  for (const auto &[kind, total] : memoryOf(plan))
    memory[kind] = {
        {"count", total.count}, {"bytes", total.bytes}, {"sized_at_call", total.sizedAtCall}};
  return {{"name", text(plan.name())}, {"features", engine::requiredFeatures(plan)},
          {"limits", limits},          {"guards", describeEach(list(plan.guards()))},
          {"dispatches", dispatches},  {"cpu_kernels", cpuKernels},
          {"memory", memory}};
}

Description describeEntryPoint(const fb::EntryPoint &entryPoint) {
  engine::Signature signature(entryPoint, engine::baselineOf(entryPoint));
  Description plans = Description::array();
  for (const fb::Plan *plan : *entryPoint.plans())
    plans.push_back(describePlan(*plan));
  return {{"name", text(entryPoint.name())},
          {"inputs", describeEach(signature.inputs())},
          {"outputs", describeEach(signature.outputs())},
          {"cpu_nodes", describeEach(list(entryPoint.cpu_nodes()))},
          {"plans", plans}};
}

} // namespace

Description describeProgram(const engine::ProgramFile &file) {
  const fb::Program &program = file.program();
  Description metadata = Description::object(), entryPoints = Description::array();
  for (const fb::Metadata *entry : list(program.metadata()))
    metadata[text(entry->key())] = text(entry->value());
  for (const fb::EntryPoint *entryPoint : *program.entry_points())
    entryPoints.push_back(describeEntryPoint(*entryPoint));
  return {{"format_version", file.header().version},
          {"program_bytes", file.header().fileSize},
          {"checksum", toString(file.header().checksum)},
          {"compiler_version", text(program.compiler_version())},
          {"target", text(program.target())},
          {"options", describeEach(list(program.options()))},
          {"metadata", metadata},
          {"state", describeEach(list(program.states()))},
          {"replaceable", describeEach(list(program.replaceable()))},
          {"entry_points", entryPoints}};
}

} // namespace pumice::cli
