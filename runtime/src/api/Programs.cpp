#include "api/Boundary.h"
#include "engine/Instance.h"

using namespace pumice::engine;

struct pumice_program {
  std::shared_ptr<const Program> shared;
};

struct pumice_instance : Instance {
  using Instance::Instance;
};

namespace {

LoadOptions readLoadOptions(const pumice_load_options *given) {
  pumice_load_options options = readOptions(given, "pumice_load_options");
  return {options.device ? options.device : "",
          options.pipeline_cache ? options.pipeline_cache : "",
          readOptions(options.vulkan, "pumice_vulkan_context")};
}

Instance &onApplicationDevice(pumice_instance *instance) {
  const std::optional<GpuProgram> &gpu = required(instance, "instance").program().gpu;
  if (!gpu || !gpu->device().belongsToApplication())
    raise(PUMICE_ERROR_USAGE, "to use your own buffers, load the program on your own device");
  return *instance;
}

} // namespace

pumice_status pumice_program_load_file(const char *path, const pumice_load_options *options,
                                       pumice_program **program) {
  return guarded([&] {
    required(program, "program") = nullptr;
    std::string name = &required(path, "path");
    try {
      *program = new pumice_program{std::make_shared<Program>(name, readLoadOptions(options))};
    } catch (const pumice::runtime::Error &error) {
      raise(error.status(), name, ": ", error.what());
    }
  });
}

pumice_status pumice_program_load_memory(const void *data, size_t size,
                                         const pumice_load_options *options,
                                         pumice_program **program) {
  return guarded([&] {
    required(program, "program") = nullptr;
    Bytes bytes(&required(static_cast<const std::byte *>(data), "data"), size);
    *program = new pumice_program{std::make_shared<Program>(bytes, readLoadOptions(options))};
  });
}

void pumice_program_destroy(pumice_program *program) { delete program; }

size_t pumice_program_input_count(const pumice_program *program) {
  return program ? program->shared->signature.inputs().size() : 0;
}

size_t pumice_program_output_count(const pumice_program *program) {
  return program ? program->shared->signature.outputs().size() : 0;
}

const pumice_port *pumice_program_input(const pumice_program *program, size_t index) {
  return program ? elementOrNull(program->shared->signature.inputs(), index) : nullptr;
}

const pumice_port *pumice_program_output(const pumice_program *program, size_t index) {
  return program ? elementOrNull(program->shared->signature.outputs(), index) : nullptr;
}

const char *pumice_program_input_structure(const pumice_program *program) {
  return program ? text(program->shared->tables().input_structure()) : nullptr;
}

const char *pumice_program_output_structure(const pumice_program *program) {
  return program ? text(program->shared->tables().output_structure()) : nullptr;
}

const pumice_device_info *pumice_program_device(const pumice_program *program) {
  if (!program || !usesGpu(program->shared->tables()))
    return nullptr;
  const std::optional<GpuProgram> &gpu = program->shared->gpu;
  return gpu ? &gpu->device().physical().info() : nullptr;
}

pumice_status pumice_instance_create(const pumice_program *program,
                                     const pumice_instance_options *options,
                                     pumice_instance **instance) {
  return guarded([&] {
    required(instance, "instance") = nullptr;
    pumice_instance_options own = readOptions(options, "pumice_instance_options");
    if (own.reserved != 0)
      raise(PUMICE_ERROR_USAGE, "pumice_instance_options.reserved must be 0");
    *instance = new pumice_instance(required(program, "program").shared, own);
  });
}

void pumice_instance_destroy(pumice_instance *instance) { delete instance; }

pumice_status pumice_instance_set_input(pumice_instance *instance, size_t index,
                                        const pumice_value *value) {
  return guarded(
      [&] { required(instance, "instance").inputs().set(index, required(value, "value")); });
}

pumice_status pumice_instance_set_input_buffer(pumice_instance *instance, size_t index,
                                               pumice_dtype dtype, size_t rank,
                                               const int64_t *shape, VkBuffer buffer,
                                               VkDeviceSize offset) {
  return guarded([&] {
    onApplicationDevice(instance).inputs().set(index, {PUMICE_TENSOR, dtype, rank, shape}, buffer,
                                               offset);
  });
}

pumice_status pumice_instance_set_output_buffer(pumice_instance *instance, size_t index,
                                                VkBuffer buffer, VkDeviceSize offset,
                                                VkDeviceSize size) {
  return guarded(
      [&] { onApplicationDevice(instance).outputs().redirect(index, buffer, offset, size); });
}

pumice_status pumice_instance_run(pumice_instance *instance) {
  return guarded([&] { required(instance, "instance").run(); });
}

pumice_status pumice_instance_get_output(const pumice_instance *instance, size_t index,
                                         pumice_value *value) {
  return guarded(
      [&] { required(value, "value") = required(instance, "instance").outputs().get(index); });
}

pumice_status pumice_instance_set_seed(pumice_instance *instance, uint64_t seed) {
  return guarded([&] { required(instance, "instance").setSeed(seed); });
}

pumice_status pumice_instance_reset_state(pumice_instance *instance) {
  return guarded([&] { required(instance, "instance").resetState(); });
}

size_t pumice_instance_state_size(const pumice_instance *instance) {
  return instance ? instance->stateSize() : 0;
}

pumice_status pumice_instance_save_state(pumice_instance *instance, void *data, size_t size) {
  return guarded([&] {
    required(instance, "instance")
        .saveState({&required(static_cast<std::byte *>(data), "data"), size});
  });
}

pumice_status pumice_instance_restore_state(pumice_instance *instance, const void *data,
                                            size_t size) {
  return guarded([&] {
    required(instance, "instance")
        .restoreState({&required(static_cast<const std::byte *>(data), "data"), size});
  });
}

double pumice_instance_device_seconds(const pumice_instance *instance) {
  return instance ? instance->deviceSeconds() : 0;
}

size_t pumice_instance_timing_count(const pumice_instance *instance) {
  return instance ? instance->timings().size() : 0;
}

const pumice_dispatch_timing *pumice_instance_timing(const pumice_instance *instance,
                                                     size_t index) {
  return instance ? elementOrNull(instance->timings(), index) : nullptr;
}
