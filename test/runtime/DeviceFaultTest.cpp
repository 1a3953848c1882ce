#include "Example.h"
#include "VulkanSpy.h"

#include <catch2/generators/catch_generators.hpp>

#include <filesystem>
#include <fstream>
#include <random>

using namespace pumice;
using namespace pumice::test;

namespace {

/// Lets `count` calls succeed, then fails all. The allocator would work round a single failure.
void failAfter(VulkanSpy &spy, size_t count) {
  spy.fault = [count](const std::string &function) mutable {
    bool allocates = function != "vkWaitForFences" && function != "vkGetFenceStatus";
    if (!allocates || count > 0) {
      count -= allocates ? 1 : 0;
      return VK_SUCCESS;
    }
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  };
}

void failOnly(VulkanSpy &spy, const std::string &name, VkResult result) {
  spy.fault = [=](const std::string &function) { return function == name ? result : VK_SUCCESS; };
}

} // namespace

TEST_CASE("each Vulkan allocation of a load and a call can fail, and nothing leaks", "[faults]") {
  Example example(GENERATE("tally", "pictures"));
  size_t failures = 0;
  for (;; ++failures) {
    VulkanSpy spy;
    failAfter(spy, failures);
    bool right = false;
    Outcome outcome = outcomeOf([&] {
      right = example.matches(runtime::Program(example.path(), spy.options()), {.poison = 1});
    });
    CAPTURE(failures, outcome.message);
    REQUIRE(spy.liveObjects == 0);
    if (outcome.status == PUMICE_OK) {
      CHECK(right);
      break;
    }
    REQUIRE(outcome.status == PUMICE_ERROR_OUT_OF_MEMORY);
  }
  CHECK(failures > 40);
}

TEST_CASE("after a call runs out of memory, the next one works", "[faults]") {
  Example example("layers");
  VulkanSpy spy;
  runtime::Program program(example.path(), spy.options());
  size_t failures = 0;
  for (bool failed = true; failed; ++failures) {
    runtime::Instance instance(program, {.poison = 1});
    REQUIRE(example.matches(program, instance, 1));
    failAfter(spy, failures);
    failed = outcomeOf([&] { example.matches(program, instance, 0); }).status != PUMICE_OK;
    spy.fault = nullptr;
    CAPTURE(failures);
    CHECK(example.matches(program, instance, 1));
    CHECK(example.matches(program, instance, 0));
  }
  CHECK(failures > 10);
}

TEST_CASE("a lost device fails every later call, and nothing leaks", "[faults]") {
  Example example("layers");
  VulkanSpy spy;
  spy.editProperties = [](auto &device) { device.deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU; };
  {
    runtime::Program program(example.path(), spy.options());
    runtime::Instance first(program);
    runtime::Instance second(program);
    failOnly(spy, GENERATE("vkQueueSubmit", "vkWaitForFences"), VK_ERROR_DEVICE_LOST);
    checkFails(PUMICE_ERROR_DEVICE_LOST, "lost", [&] { example.matches(program, first, 0); });
    spy.fault = nullptr;
    checkFails(PUMICE_ERROR_DEVICE_LOST, "lost", [&] { example.matches(program, first, 0); });
    checkFails(PUMICE_ERROR_DEVICE_LOST, "lost", [&] { example.matches(program, second, 0); });
  }
  CHECK(spy.liveObjects == 0);
  CHECK(example.matches(runtime::Program(example.path(), spy.options())));
}

TEST_CASE("a missing driver, device, feature or limit is named, and nothing leaks", "[faults]") {
  VulkanSpy spy;
  auto load = [&] { runtime::Program(Example("pictures").path(), spy.options()); };
  SECTION("an empty loader") {
    spy.context.get_instance_proc_addr = [](VkInstance, const char *) {
      return PFN_vkVoidFunction();
    };
    checkFails(PUMICE_ERROR_DEVICE, "no driver", load);
  }
  SECTION("no driver") {
    failOnly(spy, "vkCreateInstance", VK_ERROR_INCOMPATIBLE_DRIVER);
    checkFails(PUMICE_ERROR_DEVICE, "no driver", load);
    Example onCpu("primitives");
    CHECK(onCpu.matches(runtime::Program(onCpu.path(), spy.options())));
  }
  SECTION("only Vulkan 1.0") {
    spy.editProperties = [](auto &device) { device.apiVersion = VK_API_VERSION_1_0; };
    checkFails(PUMICE_ERROR_DEVICE, "no device has Vulkan 1.1", load);
  }
  SECTION("a small limit") {
    spy.editProperties = [](auto &device) {
      device.limits.maxImageDimension2D = device.limits.maxImageDimension3D = 2;
    };
    checkFails(PUMICE_ERROR_DEVICE, "maxImageDimension", load);
  }
  SECTION("a feature that is missing") {
    spy.hidesExtensions = true;
    spy.editProperties = [](auto &device) { device.apiVersion = VK_API_VERSION_1_1; };
    checkFails(PUMICE_ERROR_DEVICE, "the feature shaderSignedZeroInfNanPreserveFloat32",
               [&] { runtime::Program(Example("features").path(), spy.options()); });
    CHECK(outcomeOf(load).status == PUMICE_OK);
  }
  SECTION("a feature that is refused") {
    failOnly(spy, "vkCreateDevice", VK_ERROR_FEATURE_NOT_PRESENT);
    checkFails(PUMICE_ERROR_DEVICE, "open the device", load);
  }
  CHECK(spy.liveObjects == 0);
}

TEST_CASE("results are right on a discrete device whose memory is not coherent", "[faults]") {
  Example example(GENERATE("layers", "pictures", "tally", "steps"));
  VulkanSpy spy;
  spy.incoherentMemory = true;
  spy.editProperties = [](auto &device) {
    device.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  };
  runtime::Program program(example.path(), spy.options());
  CHECK(example.matches(program));
  CHECK(example.matches(program, {.poison = 1}));
  CHECK(spy.calls["vkInvalidateMappedMemoryRanges"] > 0);
}

TEST_CASE("a pipeline cache is reused, unless it is stale, damaged or something else", "[faults]") {
  Example example("tally");
  std::string path = (std::filesystem::temp_directory_path() /
                      ("pumice-" + std::to_string(std::random_device()()) + ".cache"))
                         .string();
  VulkanSpy spy;
  auto loadUsesCache = [&] {
    pumice_load_options options = spy.options();
    options.pipeline_cache = path.c_str();
    CHECK(example.matches(runtime::Program(example.path(), options)));
    return spy.initialCacheSize > 0;
  };
  CHECK_FALSE(loadUsesCache());
  CHECK(loadUsesCache());

  std::ofstream(path, std::ios::app) << "damage";
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  CHECK_FALSE(loadUsesCache());
  CHECK(std::filesystem::status(path).permissions() == std::filesystem::perms::owner_all);
  CHECK(loadUsesCache());

  spy.editProperties = [](auto &device) { ++device.driverVersion; };
  CHECK_FALSE(loadUsesCache());

  std::ofstream(path) << "another file";
  CHECK_FALSE(loadUsesCache());
  CHECK(cli::readFile(path) == "another file");
  std::filesystem::remove(path);
}
