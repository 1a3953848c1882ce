#include "Example.h"

#include "gpu/Memory.h"

#include <catch2/generators/catch_generators.hpp>

using namespace pumice;
using namespace pumice::test;

// Applications that were compiled against an earlier release depend on these numbers. A field may
// be appended where the header allows it; nothing may move.
#define PIN(type, field, offset) static_assert(offsetof(pumice_##type, field) == (offset))
// clang-format off
static_assert(sizeof(pumice_value) == 64 && sizeof(pumice_limit) == 16 && sizeof(pumice_matrix_shape) == 12);
PIN(value, kind, 0); PIN(value, dtype, 4); PIN(value, rank, 8); PIN(value, shape, 16);
PIN(value, data, 24); PIN(value, size, 32); PIN(value, integer, 40); PIN(value, real, 48);
PIN(value, text, 56); PIN(limit, value, 8); PIN(matrix_shape, n, 4); PIN(matrix_shape, k, 8);
PIN(device_info, name, 0); PIN(device_info, driver, 8); PIN(device_info, type, 16);
PIN(device_info, vendor_id, 20); PIN(device_info, api_version, 24);
PIN(device_info, subgroup_size, 28); PIN(device_info, compute_units, 32);
PIN(device_info, memory_size, 40); PIN(device_info, limit_count, 48); PIN(device_info, limits, 56);
PIN(device_info, feature_count, 64); PIN(device_info, features, 72);
PIN(device_info, matrix_shape_count, 80); PIN(device_info, matrix_shapes, 88);
PIN(load_options, struct_size, 0); PIN(load_options, device, 8);
PIN(load_options, pipeline_cache, 16); PIN(load_options, vulkan, 24);
PIN(port, name, 0); PIN(port, kind, 8); PIN(port, dtype, 12); PIN(port, rank, 16);
PIN(port, min_shape, 24); PIN(port, max_shape, 32); PIN(port, baked, 40);
PIN(port, mutated_input, 48); PIN(port, key, 56); PIN(load_options, plan, 32);
PIN(plan, name, 0); PIN(plan, reason, 8);
PIN(traffic, uploaded_bytes, 0); PIN(traffic, downloaded_bytes, 8);
PIN(instance_options, struct_size, 0); PIN(instance_options, seed, 8);
PIN(instance_options, max_dispatches_per_submission, 16); PIN(instance_options, poison, 20);
PIN(instance_options, profile, 24); PIN(instance_options, should_cancel, 32);
PIN(instance_options, user_data, 40);
PIN(dispatch_timing, kernel, 0); PIN(dispatch_timing, node_count, 8);
PIN(dispatch_timing, nodes, 16); PIN(dispatch_timing, seconds, 24);
PIN(dispatch_timing, flops, 32); PIN(dispatch_timing, bytes, 40);
PIN(vulkan_context, struct_size, 0); PIN(vulkan_context, get_instance_proc_addr, 8);
PIN(vulkan_context, instance, 16); PIN(vulkan_context, physical_device, 24);
PIN(vulkan_context, device, 32); PIN(vulkan_context, queue, 40);
PIN(vulkan_context, queue_family, 48); PIN(vulkan_context, feature_count, 52);
PIN(vulkan_context, features, 56); PIN(vulkan_context, lock_queue, 64);
PIN(vulkan_context, unlock_queue, 72); PIN(vulkan_context, user_data, 80);
// clang-format on

namespace {

constexpr bool countsFromZero(std::initializer_list<int> enumerators) {
  int next = 0;
  return std::ranges::all_of(enumerators, [&](int value) { return value == next++; });
}
static_assert(countsFromZero({PUMICE_OK, PUMICE_ERROR_USAGE, PUMICE_ERROR_FILE, PUMICE_ERROR_INPUT,
                              PUMICE_ERROR_EXECUTION, PUMICE_ERROR_INVALID_STATE,
                              PUMICE_ERROR_DEVICE, PUMICE_ERROR_DEVICE_LOST,
                              PUMICE_ERROR_OUT_OF_MEMORY, PUMICE_ERROR_INTERNAL,
                              PUMICE_ERROR_CANCELLED, PUMICE_ERROR_FORKED}));
static_assert(countsFromZero({PUMICE_BOOL, PUMICE_UINT8, PUMICE_INT8, PUMICE_INT16, PUMICE_INT32,
                              PUMICE_INT64, PUMICE_FLOAT16, PUMICE_BFLOAT16, PUMICE_FLOAT32,
                              PUMICE_FLOAT64}));
static_assert(countsFromZero({PUMICE_TENSOR, PUMICE_INTEGER, PUMICE_REAL, PUMICE_BOOLEAN,
                              PUMICE_TEXT, PUMICE_NONE}));
static_assert(countsFromZero({PUMICE_DEVICE_OTHER, PUMICE_DEVICE_INTEGRATED, PUMICE_DEVICE_DISCRETE,
                              PUMICE_DEVICE_VIRTUAL, PUMICE_DEVICE_SOFTWARE}));

/// An application with a device and a mapped buffer of its own.
struct Application {
  engine::Device device{"", {}};
  engine::Buffer buffer{device, 1 << 16, engine::Placement::Readback};
  int queueUses = 0;
  pumice_vulkan_context context{.struct_size = sizeof context,
                                .instance = device.instance(),
                                .physical_device = device.physical().handle(),
                                .device = device.handle(),
                                .queue_family = device.queueFamily(),
                                .lock_queue = [](void *uses) { ++*static_cast<int *>(uses); },
                                .unlock_queue = [](void *) {},
                                .user_data = &queueUses};

  Application() {
    device.vk().GetDeviceQueue(context.device, context.queue_family, 0, &context.queue);
  }
};

} // namespace

TEST_CASE("ports give names, dtypes, bounds and baked values", "[api]") {
  runtime::Program program(Example("steps").path());
  REQUIRE(program.inputCount() == 3);
  CHECK(std::string(program.input(0).name) == "x");
  CHECK(program.input(0).dtype == PUMICE_FLOAT32);
  CHECK(program.input(0).max_shape[0] == 9);
  CHECK(program.input(1).kind == PUMICE_INTEGER);
  CHECK(program.input(1).max_shape[0] == PUMICE_UNBOUNDED);
  CHECK(program.input(2).baked->real == 0.5);
  CHECK(program.output(0).max_shape[0] == 9);
  CHECK(program.output(program.outputCount() - 1).mutated_input == 0);
  CHECK(pumice_program_input(program.get(), 3) == nullptr);
}

TEST_CASE("misuse gives a status", "[api]") {
  runtime::Program program(Example("primitives").path());
  runtime::Instance instance(program);
  pumice_program *loaded = nullptr;
  CHECK(pumice_program_load_file(nullptr, nullptr, &loaded) == PUMICE_ERROR_USAGE);
  CHECK(pumice_instance_run(nullptr) == PUMICE_ERROR_USAGE);
  CHECK(pumice_instance_set_input(instance.get(), 0, nullptr) == PUMICE_ERROR_USAGE);
  CHECK(pumice_instance_set_output_buffer(instance.get(), 0, {}, 0, 0) == PUMICE_ERROR_USAGE);
  checkFails(PUMICE_ERROR_USAGE, "no input 9", [&] { instance.setInput(9, {}); });
  checkFails(PUMICE_ERROR_INPUT, "'x' is missing", [&] { instance.run(); });

  std::array<int64_t, 2> shape = {3, 6};
  std::vector<float> tooFew(17);
  checkFails(PUMICE_ERROR_INPUT, "68 bytes", [&] {
    instance.setInput(0, runtime::tensor(PUMICE_FLOAT32, shape, std::span(tooFew)));
  });
}

TEST_CASE("options from older and newer headers are understood or refused", "[api]") {
  runtime::Program program(Example("primitives").path());
  struct {
    pumice_instance_options known;
    uint64_t future;
  } options{};
  auto create = [&](size_t size) {
    options.known.struct_size = size;
    pumice_instance *instance = nullptr;
    pumice_status status = pumice_instance_create(program.get(), &options.known, &instance);
    pumice_instance_destroy(instance);
    return status;
  };
  CHECK(create(0) == PUMICE_ERROR_USAGE);
  CHECK(create(offsetof(pumice_instance_options, poison)) == PUMICE_OK);
  CHECK(create(sizeof options) == PUMICE_OK);
  options.future = 1;
  CHECK(create(sizeof options) == PUMICE_ERROR_USAGE);
}

TEST_CASE("an output can be the next call's input", "[api]") {
  Example example("steps");
  runtime::Program program(example.path());
  runtime::Instance copying(program);
  cli::Arrays inputs = example.inputs(0);
  inputs["arr_0"] = example.expected(0)["output_1"];
  cli::Arrays expected = resultsOfCall(program, copying, inputs);

  runtime::Instance instance(program, {.poison = 1});
  REQUIRE(example.matches(program, instance, 0));
  instance.setInput(0, instance.output(1));
  instance.run();
  CHECK(agree(cli::resultsOf(program, instance), expected));
}

TEST_CASE("an input is read anew at each call, even if the model returns it", "[api]") {
  Example example("primitives");
  runtime::Program program(example.path());
  runtime::Instance instance(program);
  cli::Arrays inputs = example.inputs(0);
  auto &[type, shape, x] = inputs["arr_0"];
  instance.setInput(0, runtime::tensor(PUMICE_FLOAT32, shape, std::span(x)));
  instance.setInput(
      1, runtime::tensor(PUMICE_INT64, inputs["arr_1"].shape, std::span(inputs["arr_1"].data)));
  for (char fill : {1, 2, 3}) {
    std::ranges::fill(x, fill);
    instance.run();
    CHECK(cli::resultsOf(program, instance)["output_3"].data == x);
  }
}

TEST_CASE("the application's device must have been given the program's features", "[api]") {
  Application application;
  checkFails(PUMICE_ERROR_DEVICE, "shaderSignedZeroInfNanPreserveFloat32 (enable it", [&] {
    runtime::Program(Example("features").path(), {.vulkan = &application.context});
  });
}

TEST_CASE("tensors can stay in the application's buffers", "[api]") {
  Example example(GENERATE("layers", "primitives"));
  Application application;
  runtime::Program program(example.path(), {.vulkan = &application.context});
  runtime::Instance instance(program, {.poison = 1});
  VkBuffer buffer = application.buffer.handle();
  engine::MutableBytes memory = application.buffer.mapped();

  constexpr uint64_t kRoom = 4096;
  uint64_t next = 4;
  size_t index = 0;
  for (const auto &[name, array] : example.inputs(0)) {
    engine::copyBytes(&memory[next], std::as_bytes(std::span(array.data)));
    runtime::check(pumice_instance_set_input_buffer(
        instance.get(), index, program.input(index).dtype, array.shape.size(), array.shape.data(),
        buffer, std::exchange(next, next + kRoom)));
    ++index;
  }
  application.buffer.flush(0, memory.size());
  for (index = 0; index < program.outputCount(); ++index)
    runtime::check(pumice_instance_set_output_buffer(instance.get(), index, buffer,
                                                     next + (index * kRoom), kRoom));
  instance.run();

  application.buffer.invalidate(0, memory.size());
  cli::Arrays actual;
  for (index = 0; index < program.outputCount(); ++index) {
    pumice_value value = instance.output(index);
    CHECK(value.data == nullptr);
    actual[program.output(index).name] = {
        cli::numpyType(value.dtype),
        {value.shape, value.shape + value.rank},
        {reinterpret_cast<const char *>(&memory[next + (index * kRoom)]), value.size}};
  }
  CHECK(agree(actual, example.expected(0)));
  CHECK(application.queueUses > 0);

  runtime::check(pumice_instance_set_output_buffer(instance.get(), 0, buffer, next, 4));
  checkFails(PUMICE_ERROR_USAGE, "its buffer only 4", [&] { instance.run(); });
}
