#include "api/Boundary.h"
#include "api/Handles.h"
#include "gpu/Fork.h"

using namespace pumice::engine;

namespace {

const Interpreter *lastCallOf(const pumice_instance *instance) {
  return instance ? instance->lastCalled() : nullptr;
}

} // namespace

pumice_status pumice_instance_create(const pumice_program *program,
                                     const pumice_instance_options *options,
                                     pumice_instance **instance) {
  return guarded([&] {
    required(instance, "instance") = nullptr;
    pumice_instance_options own = readOptions(options, "pumice_instance_options");
    if (own.reserved != 0)
      raise(PUMICE_ERROR_USAGE, "pumice_instance_options.reserved must be 0");
    const pumice_program &source = required(program, "program");
    *instance = new pumice_instance(source.shared, own, source.position);
  });
}

void pumice_instance_destroy(pumice_instance *instance) {
  if (instance && !instance->isInherited())
    delete instance;
}

pumice_status pumice_instance_select(pumice_instance *instance, const char *entry_point) {
  return guarded([&] {
    Instance &own = required(instance, "instance");
    own.select(entryPointNamed(own.program().tables(), &required(entry_point, "entry_point")));
  });
}

pumice_status pumice_instance_set_input(pumice_instance *instance, size_t index,
                                        const pumice_value *value) {
  return guarded([&] {
    required(instance, "instance").selected().inputs().set(index, required(value, "value"));
  });
}

pumice_status pumice_instance_run(pumice_instance *instance) {
  return guarded([&] { required(instance, "instance").run(); });
}

pumice_status pumice_instance_start(pumice_instance *instance) {
  return guarded([&] { required(instance, "instance").start(); });
}

int pumice_instance_is_done(const pumice_instance *instance) {
  return !instance || instance->isDone() ? 1 : 0;
}

pumice_status pumice_instance_wait(pumice_instance *instance) {
  return guarded([&] { required(instance, "instance").wait(); });
}

void pumice_instance_cancel(pumice_instance *instance) {
  if (instance)
    instance->cancel();
}

pumice_status pumice_instance_get_output(const pumice_instance *instance, size_t index,
                                         pumice_value *value) {
  return guarded([&] {
    required(value, "value") = required(instance, "instance").selected().outputs().get(index);
  });
}

pumice_status pumice_instance_keep_output(pumice_instance *instance, size_t index, int keep) {
  return guarded(
      [&] { required(instance, "instance").selected().outputs().keep(index, keep != 0); });
}

pumice_status pumice_instance_get_output_tensor(const pumice_instance *instance, size_t index,
                                                pumice_tensor **tensor) {
  return guarded([&] {
    required(tensor, "tensor") = nullptr;
    auto kept = required(instance, "instance").selected().outputs().getKept(index);
    *tensor = new pumice_tensor{std::move(kept)};
  });
}

pumice_status pumice_instance_set_input_tensor(pumice_instance *instance, size_t index,
                                               const pumice_tensor *tensor) {
  return guarded([&] {
    required(instance, "instance")
        .selected()
        .inputs()
        .set(index, required(tensor, "tensor").shared);
  });
}

const pumice_value *pumice_tensor_value(const pumice_tensor *tensor) {
  return tensor ? &tensor->shared->value() : nullptr;
}

pumice_status pumice_tensor_read(const pumice_tensor *tensor, void *data, size_t size) {
  return guarded([&] {
    auto *bytes = static_cast<std::byte *>(data);
    required(tensor, "tensor").shared->read({size > 0 ? &required(bytes, "data") : bytes, size});
  });
}

void pumice_tensor_destroy(pumice_tensor *tensor) {
  if (tensor && !(tensor->shared->device() && driverIsInherited()))
    delete tensor;
}

const pumice_traffic *pumice_instance_traffic(const pumice_instance *instance) {
  static constexpr pumice_traffic kNone{};
  const Interpreter *last = lastCallOf(instance);
  return last ? &last->traffic() : &kNone;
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
  const Interpreter *last = lastCallOf(instance);
  return last ? last->deviceSeconds() : 0;
}

double pumice_instance_longest_submission_seconds(const pumice_instance *instance) {
  const Interpreter *last = lastCallOf(instance);
  return last ? last->longestSubmission() : 0;
}

size_t pumice_instance_timing_count(const pumice_instance *instance) {
  const Interpreter *last = lastCallOf(instance);
  return last ? last->timings().size() : 0;
}

const pumice_dispatch_timing *pumice_instance_timing(const pumice_instance *instance,
                                                     size_t index) {
  const Interpreter *last = lastCallOf(instance);
  return last ? elementOrNull(last->timings(), index) : nullptr;
}
