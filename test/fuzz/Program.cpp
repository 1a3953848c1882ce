// A program with a correct checksum and arbitrary contents is refused, or is safe to read and,
// if it needs no GPU, to run.
#include "test/runtime/Reseal.h"

#include "engine/Instance.h"
#include "gpu/Requirements.h"
#include "pumice/pumice.hpp"

namespace {

using namespace pumice;
using engine::list;

constexpr uint64_t kMostElements = 1 << 16;

/// A valid program may ask for any amount of memory and time.
bool isQuick(const engine::EntryPoint &entryPoint, const engine::Expressions &sizes) {
  const fb::Plan &plan = entryPoint.plan();
  auto product = [&](const flatbuffers::Vector<uint32_t> *extents) {
    double elements = 1;
    for (uint32_t extent : list(extents))
      elements *= std::max(1.0, static_cast<double>(sizes.valueOf(extent).value_or(INT64_MAX)));
    return elements;
  };
  bool quick = true;
  for (const fb::HostTensor *tensor : list(plan.host_tensors()))
    quick = quick && product(tensor->shape()) <= kMostElements;
  engine::forEachStep(plan, [&](const fb::Step &step) {
    const fb::CpuKernel *kernel = step.action_as_CpuKernel();
    quick = quick && !step.action_as_Loop() &&
            (!kernel || product(kernel->shape()) * product(kernel->inner()) <= kMostElements);
    if (const fb::Read *read = step.action_as_Read())
      for (const fb::Input *input : list(entryPoint.tables.inputs()))
        for (const fb::Dimension *dimension : list(input->dimensions()))
          quick = quick && dimension->slot() != read->slot();
  });
  return quick && plan.random_key_slot() < 0;
}

void callAtSmallestSizes(const std::shared_ptr<const engine::Program> &program, size_t position) {
  const engine::EntryPoint &entryPoint = program->entryPoints[position];
  engine::Expressions sizes(entryPoint.plan());
  for (const fb::Input *input : list(entryPoint.tables.inputs()))
    for (const fb::Dimension *dimension : list(input->dimensions()))
      sizes.setSlot(dimension->slot(), dimension->min());
  sizes.update();
  if (!isQuick(entryPoint, sizes))
    return;

  engine::Instance instance(program, {.poison = 1}, position);
  std::deque<std::vector<std::byte>> tensors;
  for (uint32_t index = 0; index < entryPoint.signature.inputs().size(); ++index) {
    const pumice_port &port = entryPoint.signature.inputs()[index];
    pumice_value value{port.kind, port.dtype, port.rank, port.min_shape};
    if (port.kind == PUMICE_TENSOR) {
      uint32_t tensor = entryPoint.tables.inputs()->Get(index)->tensor();
      value.size = sizes.byteSize(*entryPoint.plan().host_tensors()->Get(tensor));
      value.data = tensors.emplace_back(value.size).data();
    } else if (!port.baked) {
      value.integer = port.min_shape[0];
    }
    instance.selected().inputs().set(index, port.baked ? *port.baked : value);
  }
  instance.run();
  std::vector<std::byte> state(instance.stateSize());
  instance.saveState(state);
  instance.restoreState(state);
}

/// Reads, writes and resets what the program has names for.
void useNamedTensors(const std::shared_ptr<const engine::Program> &program) {
  auto zerosFor = [](const fb::NamedTensor &tensor) {
    return std::vector<std::byte>(std::min(engine::denseSizeOf(tensor), kMostElements));
  };
  for (const fb::NamedTensor *weight : list(program->tables().replaceable())) {
    std::vector<std::byte> zeros = zerosFor(*weight);
    pumice_port port = engine::portOf(*weight);
    pumice_value value{PUMICE_TENSOR,  port.dtype,   port.rank,
                       port.min_shape, zeros.data(), zeros.size()};
    engine::setWeights(*program, std::array{pumice_named_value{port.name, value}});
  }
  engine::Instance instance(program, {});
  for (const fb::NamedTensor *state : list(program->tables().states())) {
    std::vector<std::byte> dense = zerosFor(*state);
    instance.idleState().read(*state, dense);
    instance.idleState().write(*state, dense);
    instance.idleState().reset(*state);
  }
}

void useWithoutGpu(engine::Bytes bytes) {
  auto program = std::make_shared<const engine::Program>(bytes, engine::LoadOptions());
  for (const fb::Store *store : list(program->tables().stores()))
    if (store->size() > kMostElements * sizeof(double))
      return;
  useNamedTensors(program);
  for (size_t position = 0; position < program->entryPoints.size(); ++position)
    callAtSmallestSizes(program, position);
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  auto given = std::as_bytes(std::span(data, size));
  std::vector<std::byte> bytes(given.begin(), given.end());
  test::reseal(bytes);
  try {
    engine::ProgramFile file{engine::Bytes(bytes)};
    engine::forEachPlan(file.program(), [](const fb::EntryPoint &entryPoint, const fb::Plan &plan) {
      engine::Signature signature(entryPoint, plan);
      for (const pumice_port &port : signature.inputs())
        engine::describePort(port);
      engine::HostLayout layout(entryPoint, plan);
      engine::requiredFeatures(plan);
    });
    if (!engine::usesGpu(file.program()))
      useWithoutGpu(bytes);
  } catch (const runtime::Error &error) {
    if (error.status() == PUMICE_ERROR_INTERNAL)
      throw;
  }
  return 0;
}
