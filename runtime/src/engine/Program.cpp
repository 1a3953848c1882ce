#include "engine/Program.h"

#include "gpu/WeightLoader.h"
#include "support/Log.h"

#include <set>

namespace pumice::engine {

void Program::load(const LoadOptions &options) {
  // A device that was asked for is opened, so that a wrong one is not passed over in silence.
  if (usesGpu(tables()) || options.vulkan.device || !options.device.empty())
    device = openDevice(options.device, options.vulkan);
  for (const fb::EntryPoint *entryPoint : *tables().entry_points())
    entryPoints.emplace_back(tables(), *entryPoint, device.get(), options.plan);

  for (const EntryPoint &entryPoint : entryPoints)
    hostStores.load(file, entryPoint.plan());
  if (device) {
    WeightLoader weights(*device, file);
    for (EntryPoint &entryPoint : entryPoints)
      entryPoint.gpu.emplace(*device, entryPoint.plan(), weights.load(entryPoint.plan()),
                             options.pipelineCache, options.submissionMicroseconds);
  }
  file.close();

  for (const EntryPoint &entryPoint : entryPoints)
    for (const pumice_plan &plan : entryPoint.choice.verdicts())
      logMessage(PUMICE_LOG_INFO, entryPoint.name(), ": the plan ", plan.name,
                 plan.reason ? " is passed over: " : " runs on ",
                 plan.reason ? plan.reason
                 : device    ? device->physical().info().name
                             : "the CPU");
}

std::map<uint32_t, const Buffer *> Program::weightBuffers() const {
  std::map<uint32_t, const Buffer *> buffers;
  for (const EntryPoint &entryPoint : entryPoints) {
    const auto &described = list(entryPoint.plan().buffers());
    for (uint32_t index = 0; entryPoint.gpu && index < described.size(); ++index)
      if (const auto &buffer = entryPoint.gpu->weights().buffers[index])
        buffers[described[index]->store()] = buffer.get();
  }
  return buffers;
}

pumice_memory Program::memory() const {
  pumice_memory held{0, file.header().flatBufferSize + hostStores.bytesHeld()};
  for (const auto &[store, buffer] : weightBuffers())
    held.device_bytes += buffer->size();
  std::set<int32_t> counted;
  for (const EntryPoint &entryPoint : entryPoints)
    for (const fb::Image *image : list(entryPoint.plan().images()))
      if (isWeight(*image) && counted.insert(image->store()).second)
        held.device_bytes += imageSize(*image);
  return held;
}

uint32_t entryPointNamed(const fb::Program &program, std::string_view name) {
  std::vector<const char *> known;
  for (const fb::EntryPoint *entryPoint : *program.entry_points()) {
    if (name == text(entryPoint->name()))
      return static_cast<uint32_t>(known.size());
    known.push_back(text(entryPoint->name()));
  }
  raise(PUMICE_ERROR_USAGE, "the program has no entry point '", name,
        "'. Choose one of: ", joined(known, ", "), ".");
}

} // namespace pumice::engine
