// What a program says of itself, and its tensors by name.
#include "api/Boundary.h"
#include "api/Handles.h"

using namespace pumice::engine;
namespace fb = pumice::fb;

namespace {

template <class T>
const T *tableOrNull(const flatbuffers::Vector<flatbuffers::Offset<T>> *tables, size_t index) {
  return index < list(tables).size() ? tables->Get(static_cast<uint32_t>(index)) : nullptr;
}

const fb::NamedTensor &stateNamed(const pumice_instance *instance, const char *name) {
  return required(instance, "instance").program().states.find(&required(name, "name"));
}

} // namespace

const char *pumice_program_compiler_version(const pumice_program *program) {
  return program ? text(program->shared->tables().compiler_version()) : nullptr;
}

const char *pumice_program_option(const pumice_program *program, size_t index) {
  const auto *option = program ? tableOrNull(program->shared->tables().options(), index) : nullptr;
  return option ? option->c_str() : nullptr;
}

const char *pumice_program_metadata_key(const pumice_program *program, size_t index) {
  const auto *entry = program ? tableOrNull(program->shared->tables().metadata(), index) : nullptr;
  return entry ? text(entry->key()) : nullptr;
}

const char *pumice_program_metadata(const pumice_program *program, const char *key) {
  if (!program || !key)
    return nullptr;
  for (const fb::Metadata *entry : list(program->shared->tables().metadata()))
    if (std::string_view(key) == text(entry->key()))
      return text(entry->value());
  return nullptr;
}

pumice_status pumice_program_find_output(const pumice_program *program, const char *key,
                                         size_t *index) {
  return guarded([&] {
    std::span ports = required(program, "program").entryPoint().signature.outputs();
    std::string_view wanted = &required(key, "key");
    auto keyOf = [](const pumice_port &port) { return port.key ? port.key : port.name; };
    auto found = std::ranges::find(ports, wanted, keyOf);
    if (found == ports.end())
      found = std::ranges::find(ports, wanted, &pumice_port::name);
    if (found == ports.end()) {
      std::vector<const char *> known;
      std::ranges::transform(ports, std::back_inserter(known), keyOf);
      raise(PUMICE_ERROR_USAGE, "the program has no output '", wanted, "'. It gives ",
            joined(known, ", "), ".");
    }
    required(index, "index") = found - ports.begin();
  });
}

const pumice_port *pumice_program_replaceable(const pumice_program *program, size_t index) {
  return program ? elementOrNull(program->shared->replaceable.ports(), index) : nullptr;
}

pumice_status pumice_program_set_weights(pumice_program *program, const pumice_named_value *weights,
                                         size_t count) {
  return guarded([&] {
    setWeights(*required(program, "program").shared,
               {count > 0 ? &required(weights, "weights") : weights, count});
  });
}

const pumice_port *pumice_program_state(const pumice_program *program, size_t index) {
  return program ? elementOrNull(program->shared->states.ports(), index) : nullptr;
}

pumice_status pumice_instance_read_state_tensor(pumice_instance *instance, const char *name,
                                                void *data, size_t size) {
  return guarded([&] {
    const fb::NamedTensor &tensor = stateNamed(instance, name);
    auto *bytes = static_cast<std::byte *>(data);
    instance->idleState().read(tensor, {size > 0 ? &required(bytes, "data") : bytes, size});
  });
}

pumice_status pumice_instance_write_state_tensor(pumice_instance *instance, const char *name,
                                                 const pumice_value *value) {
  return guarded([&] {
    const fb::NamedTensor &tensor = stateNamed(instance, name);
    Bytes dense = instance->program().states.elementsOf(tensor, required(value, "value"));
    instance->changeState([&](State &state) { state.write(tensor, dense); });
  });
}

pumice_status pumice_instance_reset_state_tensor(pumice_instance *instance, const char *name) {
  return guarded([&] {
    const fb::NamedTensor &tensor = stateNamed(instance, name);
    instance->changeState([&](State &state) { state.reset(tensor); });
  });
}

pumice_status pumice_instance_adopt_state(pumice_instance *instance, const void *data,
                                          size_t size) {
  return guarded([&] {
    Bytes bytes(&required(static_cast<const std::byte *>(data), "data"), size);
    required(instance, "instance").changeState([&](State &state) { state.adopt(bytes); });
  });
}

pumice_status pumice_program_memory(const pumice_program *program, pumice_memory *memory) {
  return guarded(
      [&] { required(memory, "memory") = required(program, "program").shared->memory(); });
}

pumice_status pumice_instance_memory(const pumice_instance *instance, pumice_memory *memory) {
  return guarded([&] { required(memory, "memory") = required(instance, "instance").memory(); });
}

pumice_status pumice_instance_trim(pumice_instance *instance) {
  return guarded([&] { required(instance, "instance").trim(); });
}
