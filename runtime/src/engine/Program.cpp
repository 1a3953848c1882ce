#include "engine/Program.h"

#include "gpu/WeightLoader.h"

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
                             options.pipelineCache);
  }
  file.close();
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
