// Owning C++20 handles for the C API in pumice.h. Failures are thrown as Error.
#pragma once

#include "pumice/pumice.h"

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace pumice::runtime {

class Error : public std::runtime_error {
public:
  Error(pumice_status status, const std::string &message)
      : std::runtime_error(message), status_(status) {}
  pumice_status status() const { return status_; }

private:
  pumice_status status_;
};

inline void check(pumice_status status) {
  if (status != PUMICE_OK)
    throw Error(status, pumice_last_error());
}

/// A view of the caller's elements and shape.
template <class T>
pumice_value tensor(pumice_dtype dtype, std::span<const int64_t> shape, std::span<T> elements) {
  return {PUMICE_TENSOR,         dtype, shape.size(), shape.data(), elements.data(),
          elements.size_bytes(), 0,     0.0,          nullptr};
}

class Devices {
public:
  Devices() {
    pumice_devices *devices = nullptr;
    check(pumice_devices_create(&devices));
    handle_.reset(devices);
  }

  size_t size() const { return pumice_devices_count(handle_.get()); }
  const pumice_device_info &operator[](size_t index) const {
    return *pumice_devices_get(handle_.get(), index);
  }
  /// The index of the device with this index or name; by default, of the default device.
  size_t select(const std::string &selector = {}) const {
    size_t index = 0;
    check(pumice_devices_select(handle_.get(), selector.c_str(), &index));
    return index;
  }

private:
  std::unique_ptr<pumice_devices, void (*)(pumice_devices *)> handle_{nullptr,
                                                                      pumice_devices_destroy};
};

/// The constructors fill in the options' `struct_size`.
class Program {
public:
  explicit Program(const std::string &path, pumice_load_options options = {}) {
    options.struct_size = sizeof options;
    pumice_program *program = nullptr;
    check(pumice_program_load_file(path.c_str(), &options, &program));
    handle_.reset(program);
  }
  /// The bytes must outlive the program and its instances.
  explicit Program(std::span<const std::byte> bytes, pumice_load_options options = {}) {
    options.struct_size = sizeof options;
    pumice_program *program = nullptr;
    check(pumice_program_load_memory(bytes.data(), bytes.size(), &options, &program));
    handle_.reset(program);
  }
  /// From a part of an open file.
  Program(int descriptor, uint64_t offset, uint64_t size, pumice_load_options options = {}) {
    options.struct_size = sizeof options;
    pumice_program *program = nullptr;
    check(pumice_program_load_descriptor(descriptor, offset, size, &options, &program));
    handle_.reset(program);
  }

  std::vector<std::string> entryPoints() const {
    std::vector<std::string> names;
    while (const char *name = pumice_program_entry_point_name(get(), names.size()))
      names.emplace_back(name);
    return names;
  }
  /// The same program, with the inputs, outputs and plans of this entry point.
  Program operator[](const std::string &entryPoint) const {
    pumice_program *program = nullptr;
    check(pumice_program_entry_point(get(), entryPoint.c_str(), &program));
    return Program(*program);
  }

  size_t planCount() const { return pumice_program_plan_count(get()); }
  const pumice_plan &plan(size_t index) const { return *pumice_program_plan(get(), index); }
  const pumice_plan &chosenPlan() const { return *pumice_program_chosen_plan(get()); }

  size_t inputCount() const { return pumice_program_input_count(get()); }
  size_t outputCount() const { return pumice_program_output_count(get()); }
  const pumice_port &input(size_t index) const { return *pumice_program_input(get(), index); }
  const pumice_port &output(size_t index) const { return *pumice_program_output(get(), index); }
  /// Null for a program that runs wholly on the CPU.
  const pumice_device_info *device() const { return pumice_program_device(get()); }
  /// By its key, or else by its name.
  size_t findOutput(const std::string &key) const {
    size_t index = 0;
    check(pumice_program_find_output(get(), key.c_str(), &index));
    return index;
  }

  std::string compilerVersion() const { return pumice_program_compiler_version(get()); }
  std::vector<std::string> options() const {
    std::vector<std::string> flags;
    while (const char *flag = pumice_program_option(get(), flags.size()))
      flags.emplace_back(flag);
    return flags;
  }
  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> entries;
    for (size_t index = 0; const char *key = pumice_program_metadata_key(get(), index); ++index)
      entries[key] = pumice_program_metadata(get(), key);
    return entries;
  }

  std::vector<pumice_port> state() const { return ports(pumice_program_state); }
  std::vector<pumice_port> replaceable() const { return ports(pumice_program_replaceable); }
  void setWeights(std::span<const pumice_named_value> weights) {
    check(pumice_program_set_weights(get(), weights.data(), weights.size()));
  }
  pumice_memory memory() const {
    pumice_memory held{};
    check(pumice_program_memory(get(), &held));
    return held;
  }
  pumice_program *get() const { return handle_.get(); }

private:
  std::vector<pumice_port> ports(const pumice_port *(*at)(const pumice_program *, size_t)) const {
    std::vector<pumice_port> all;
    while (const pumice_port *port = at(get(), all.size()))
      all.push_back(*port);
    return all;
  }

  explicit Program(pumice_program &owned) { handle_.reset(&owned); }

  std::unique_ptr<pumice_program, void (*)(pumice_program *)> handle_{nullptr,
                                                                      pumice_program_destroy};
};

/// A result that stayed on the device. Copies share it.
class DeviceTensor {
public:
  /// Takes ownership.
  explicit DeviceTensor(pumice_tensor *tensor) : handle_(tensor, pumice_tensor_destroy) {}

  /// Its dtype, shape and size, with no data.
  const pumice_value &value() const { return *pumice_tensor_value(get()); }
  template <class T> void read(std::span<T> elements) const {
    check(pumice_tensor_read(get(), elements.data(), elements.size_bytes()));
  }
  const pumice_tensor *get() const { return handle_.get(); }

private:
  std::shared_ptr<pumice_tensor> handle_;
};

class Instance {
public:
  explicit Instance(const Program &program, pumice_instance_options options = {}) {
    options.struct_size = sizeof options;
    pumice_instance *instance = nullptr;
    check(pumice_instance_create(program.get(), &options, &instance));
    handle_.reset(instance);
  }

  void select(const std::string &entryPoint) {
    check(pumice_instance_select(get(), entryPoint.c_str()));
  }
  void setInput(size_t index, const pumice_value &value) {
    check(pumice_instance_set_input(get(), index, &value));
  }
  void run() { check(pumice_instance_run(get())); }
  void start() { check(pumice_instance_start(get())); }
  bool isDone() const { return pumice_instance_is_done(get()) != 0; }
  void wait() { check(pumice_instance_wait(get())); }
  /// From any thread.
  void cancel() { pumice_instance_cancel(get()); }
  pumice_value output(size_t index) const {
    pumice_value value{};
    check(pumice_instance_get_output(get(), index, &value));
    return value;
  }

  void keepOutput(size_t index, bool keep = true) {
    check(pumice_instance_keep_output(get(), index, keep ? 1 : 0));
  }
  DeviceTensor outputTensor(size_t index) const {
    pumice_tensor *tensor = nullptr;
    check(pumice_instance_get_output_tensor(get(), index, &tensor));
    return DeviceTensor(tensor);
  }
  void setInputTensor(size_t index, const DeviceTensor &tensor) {
    check(pumice_instance_set_input_tensor(get(), index, tensor.get()));
  }
  const pumice_traffic &traffic() const { return *pumice_instance_traffic(get()); }

  void setSeed(uint64_t seed) { check(pumice_instance_set_seed(get(), seed)); }
  void resetState() { check(pumice_instance_reset_state(get())); }
  std::vector<std::byte> saveState() {
    std::vector<std::byte> state(pumice_instance_state_size(get()));
    check(pumice_instance_save_state(get(), state.data(), state.size()));
    return state;
  }
  void restoreState(std::span<const std::byte> state) {
    check(pumice_instance_restore_state(get(), state.data(), state.size()));
  }
  /// From any program whose state has the same names, shapes and dtypes.
  void adoptState(std::span<const std::byte> state) {
    check(pumice_instance_adopt_state(get(), state.data(), state.size()));
  }
  template <class T> void readState(const std::string &name, std::span<T> elements) {
    check(pumice_instance_read_state_tensor(get(), name.c_str(), elements.data(),
                                            elements.size_bytes()));
  }
  void writeState(const std::string &name, const pumice_value &value) {
    check(pumice_instance_write_state_tensor(get(), name.c_str(), &value));
  }
  void resetState(const std::string &name) {
    check(pumice_instance_reset_state_tensor(get(), name.c_str()));
  }

  pumice_memory memory() const {
    pumice_memory held{};
    check(pumice_instance_memory(get(), &held));
    return held;
  }
  void trim() { check(pumice_instance_trim(get())); }

  double deviceSeconds() const { return pumice_instance_device_seconds(get()); }
  double longestSubmissionSeconds() const {
    return pumice_instance_longest_submission_seconds(get());
  }
  size_t timingCount() const { return pumice_instance_timing_count(get()); }
  const pumice_dispatch_timing &timing(size_t index) const {
    return *pumice_instance_timing(get(), index);
  }
  pumice_instance *get() const { return handle_.get(); }

private:
  std::unique_ptr<pumice_instance, void (*)(pumice_instance *)> handle_{nullptr,
                                                                        pumice_instance_destroy};
};

} // namespace pumice::runtime
