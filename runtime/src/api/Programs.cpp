#include "api/Boundary.h"
#include "api/Handles.h"
#include "gpu/Fork.h"

using namespace pumice::engine;

namespace {

LoadOptions readLoadOptions(const pumice_load_options *given) {
  pumice_load_options options = readOptions(given, "pumice_load_options");
  return {
      options.device ? options.device : "", options.pipeline_cache ? options.pipeline_cache : "",
      readOptions(options.vulkan, "pumice_vulkan_context"), options.plan ? options.plan : "",
      static_cast<uint32_t>(std::min<uint64_t>(options.max_submission_microseconds, UINT32_MAX))};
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

pumice_status pumice_program_load_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                             const pumice_load_options *options,
                                             pumice_program **program) {
  return guarded([&] {
    required(program, "program") = nullptr;
    *program = new pumice_program{
        std::make_shared<Program>(FilePart{descriptor, offset, size}, readLoadOptions(options))};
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

void pumice_program_destroy(pumice_program *program) {
  if (program && !(program->shared->device && driverIsInherited()))
    delete program;
}

size_t pumice_program_entry_point_count(const pumice_program *program) {
  return program ? program->shared->entryPoints.size() : 0;
}

const char *pumice_program_entry_point_name(const pumice_program *program, size_t index) {
  return index < pumice_program_entry_point_count(program)
             ? program->shared->entryPoints[index].name()
             : nullptr;
}

pumice_status pumice_program_entry_point(const pumice_program *program, const char *name,
                                         pumice_program **entry_point) {
  return guarded([&] {
    required(entry_point, "entry_point") = nullptr;
    const auto &shared = required(program, "program").shared;
    size_t position = entryPointNamed(shared->tables(), &required(name, "name"));
    *entry_point = new pumice_program{shared, position};
  });
}

size_t pumice_program_plan_count(const pumice_program *program) {
  return program ? program->entryPoint().choice.verdicts().size() : 0;
}

const pumice_plan *pumice_program_plan(const pumice_program *program, size_t index) {
  return program ? elementOrNull(program->entryPoint().choice.verdicts(), index) : nullptr;
}

const pumice_plan *pumice_program_chosen_plan(const pumice_program *program) {
  return program ? &program->entryPoint().choice.chosen() : nullptr;
}

size_t pumice_program_input_count(const pumice_program *program) {
  return program ? program->entryPoint().signature.inputs().size() : 0;
}

size_t pumice_program_output_count(const pumice_program *program) {
  return program ? program->entryPoint().signature.outputs().size() : 0;
}

const pumice_port *pumice_program_input(const pumice_program *program, size_t index) {
  return program ? elementOrNull(program->entryPoint().signature.inputs(), index) : nullptr;
}

const pumice_port *pumice_program_output(const pumice_program *program, size_t index) {
  return program ? elementOrNull(program->entryPoint().signature.outputs(), index) : nullptr;
}

const char *pumice_program_input_structure(const pumice_program *program) {
  return program ? text(program->entryPoint().tables.input_structure()) : nullptr;
}

const char *pumice_program_output_structure(const pumice_program *program) {
  return program ? text(program->entryPoint().tables.output_structure()) : nullptr;
}

const pumice_device_info *pumice_program_device(const pumice_program *program) {
  if (!program || !usesGpu(program->shared->tables()))
    return nullptr;
  return &program->shared->device->physical().info();
}
