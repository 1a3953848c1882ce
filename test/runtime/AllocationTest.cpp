// Each allocation fails in turn, on the device and on the host.
#include "HostHeap.h"
#include "Session.h"
#include "VulkanSpy.h"

#include "gpu/Device.h"

#include <catch2/generators/catch_generators.hpp>

using namespace pumice;
using namespace pumice::test;

namespace {

/// Gives `attempt` ever larger rations until one is enough, and says how large that was.
size_t untilEnough(const std::function<void(Ration &)> &attempt) {
  for (size_t count = 0;; ++count) {
    CAPTURE(count);
    Ration ration(count);
    attempt(ration);
    if (!ration.ranOut())
      return count;
  }
}

/// Limits the Vulkan functions that may run out of memory, while it lives.
struct DeviceRationed {
  DeviceRationed(VulkanSpy &spy, Ration &ration) : spy(spy) {
    spy.fault = [&ration](const std::string &function) {
      bool waits = function == "vkWaitForFences" || function == "vkGetFenceStatus";
      return waits || ration.take() ? VK_SUCCESS : VK_ERROR_OUT_OF_DEVICE_MEMORY;
    };
  }
  ~DeviceRationed() { spy.fault = nullptr; }

  VulkanSpy &spy;
};

} // namespace

TEST_CASE("each Vulkan allocation of a load and a call can fail, and nothing leaks", "[faults]") {
  Example example = GENERATE(Example("tally"), Example("pictures"), Example("features", 2));
  // The driver stays loaded for as long as one program lives.
  runtime::Program anchor(example.path());
  size_t needed = untilEnough([&](Ration &ration) {
    VulkanSpy spy;
    DeviceRationed rationed(spy, ration);
    bool right = false;
    Outcome outcome = outcomeOf([&] {
      right = example.matches(runtime::Program(example.path(), spy.options()), {.poison = 1});
    });
    CAPTURE(outcome.message);
    REQUIRE(spy.liveObjects == 0);
    REQUIRE((right || (ration.ranOut() && outcome.status == PUMICE_ERROR_OUT_OF_MEMORY)));
  });
  CHECK(needed > 20);
}

TEST_CASE("after a call runs out of memory, the next one works", "[faults]") {
  Example example("layers");
  VulkanSpy spy;
  runtime::Program program(example.path(), spy.options());
  size_t needed = untilEnough([&](Ration &ration) {
    runtime::Instance instance(program, {.poison = 1});
    REQUIRE(example.matches(program, instance, 1));
    outcomeOf([&] {
      DeviceRationed rationed(spy, ration);
      example.matches(program, instance, 0);
    });
    CHECK(example.matches(program, instance, 1));
    CHECK(example.matches(program, instance, 0));
  });
  CHECK(needed > 10);
}

TEST_CASE("a session survives the failure of each of its Vulkan allocations", "[faults]") {
  Notebook notebook;
  VulkanSpy spy;
  spy.incoherentMemory = true;
  spy.poseAs(
      GENERATE(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU));
  {
    runtime::Program program(notebook.path(), spy.options());
    for (Stage stage : kStages) {
      size_t needed = untilEnough([&](Ration &ration) {
        DeviceRationed rationed(spy, ration);
        playSession(notebook, program, stage, ration);
      });
      CHECK(needed > 20);
    }
  }
  CHECK(spy.liveObjects == 0);
}

TEST_CASE("a session survives the failure of each of its host allocations", "[faults]") {
  Notebook notebook(GENERATE("notebook", "notebook-cpu"));
  VulkanSpy spy;
  {
    runtime::Program program(notebook.path(), spy.options());
    for (Stage stage : kStages) {
      size_t needed = untilEnough([&](Ration &ration) {
        ration.suspend(true);
        HostHeap::Rationed rationed(&ration);
        playSession(notebook, program, stage, ration);
      });
      CHECK(needed > 10);
    }
  }
  CHECK(spy.liveObjects == 0);
}

TEST_CASE("each host allocation of a load can fail, and nothing leaks", "[faults]") {
  Example example = GENERATE(Example("tally"), Example("notebook-cpu", 2));
  const std::string path = example.path();
  VulkanSpy spy;
  pumice_load_options options = spy.options();
  options.struct_size = sizeof options;
  // The loads share its device.
  std::optional<runtime::Program> anchor(std::in_place, Example("tally").path(), options);
  size_t needed = untilEnough([&](Ration &ration) {
    pumice_program *program = nullptr;
    pumice_status status = [&] {
      HostHeap::Rationed rationed(&ration);
      return pumice_program_load_file(path.c_str(), &options, &program);
    }();
    pumice_program_destroy(program);
    REQUIRE((status == PUMICE_OK || (ration.ranOut() && status == PUMICE_ERROR_OUT_OF_MEMORY)));
  });
  CHECK(needed > 50);
  CHECK(example.matches(runtime::Program(path, options)));
  anchor.reset();
  CHECK(spy.liveObjects == 0);
}

TEST_CASE("each host allocation of opening a device can fail, and nothing leaks", "[faults]") {
  runtime::Program anchor(Example("tally").path());
  VulkanSpy spy;
  size_t needed = untilEnough([&](Ration &ration) {
    try {
      HostHeap::Rationed rationed(&ration);
      engine::Device device("", spy.context);
    } catch (const std::bad_alloc &) {
      REQUIRE(ration.ranOut());
    }
    REQUIRE(spy.liveObjects == 0);
  });
  CHECK(needed > 50);
}

TEST_CASE("an input that could not be set does not keep its last value", "[faults]") {
  Notebook onGpu, onCpu("notebook-cpu");
  runtime::DeviceTensor tensor = onGpu.keptResult(runtime::Program(onGpu.path()));
  runtime::Instance instance = onCpu.pondering(runtime::Program(onCpu.path()));
  Ration nothing(0);
  pumice_status status = [&] {
    HostHeap::Rationed rationed(&nothing);
    return pumice_instance_set_input_tensor(instance.get(), 0, tensor.get());
  }();
  CHECK(status == PUMICE_ERROR_OUT_OF_MEMORY);
  checkFails(PUMICE_ERROR_INPUT, "is missing", [&] { instance.run(); });
}
