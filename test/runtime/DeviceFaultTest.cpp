#include "Session.h"
#include "VulkanSpy.h"

#include <catch2/generators/catch_generators.hpp>

#include <filesystem>
#include <fstream>
#include <random>

using namespace pumice;
using namespace pumice::test;

namespace {

void failOnly(VulkanSpy &spy, const std::string &name, VkResult result) {
  spy.fault = [=](const std::string &function) { return function == name ? result : VK_SUCCESS; };
}

} // namespace

TEST_CASE("a lost device fails every later call, and nothing leaks", "[faults]") {
  Example example("layers");
  VulkanSpy spy;
  spy.poseAs(VK_PHYSICAL_DEVICE_TYPE_CPU);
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

TEST_CASE("wherever the device is lost, what it held is no longer given out", "[faults]") {
  Notebook notebook;
  std::string function = GENERATE("vkQueueSubmit", "vkWaitForFences", "vkGetQueryPoolResults");
  // The driver stays loaded for as long as one program lives.
  runtime::Program anchor(notebook.path());
  size_t losses = 0;
  for (bool wasLost = true; wasLost; losses += 1 + (losses / 2)) {
    CAPTURE(function, losses);
    VulkanSpy spy;
    spy.poseAs(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU);
    {
      pumice_load_options options = spy.options();
      options.max_submission_microseconds = function == "vkGetQueryPoolResults" ? 1 : 0;
      runtime::Program program(notebook.path(), options);
      runtime::Instance bystander = notebook.pondering(program);
      runtime::DeviceTensor tensor = notebook.keptResult(program);
      Ration ration(losses);
      spy.fault = [&](const std::string &name) {
        return name != function || ration.take() ? VK_SUCCESS : VK_ERROR_DEVICE_LOST;
      };
      Outcome outcome = outcomeOf([&] {
        for (Stage stage : kStages)
          playSession(notebook, program, stage, ration);
      });
      spy.fault = nullptr;
      wasLost = ration.ranOut();
      REQUIRE(outcome.status == (wasLost ? PUMICE_ERROR_DEVICE_LOST : PUMICE_OK));
      if (!wasLost)
        break;
      checkFails(PUMICE_ERROR_DEVICE_LOST, "lost", [&] { readBack(tensor); });
      checkFails(PUMICE_ERROR_DEVICE_LOST, "lost", [&] { bystander.saveState(); });
      checkFails(PUMICE_ERROR_DEVICE_LOST, "lost", [&] { bystander.run(); });
      if (losses == 0)
        CHECK(notebook.matches(runtime::Program(notebook.path(), spy.options())));
    }
    REQUIRE(spy.liveObjects == 0);
  }
  CHECK(losses > 10);
}

TEST_CASE("a call does not succeed on a device that another has found lost", "[faults]") {
  Example example("layers");
  VulkanSpy spy;
  runtime::Program program(example.path(), spy.options());
  runtime::Instance other(program);
  bool isSubmitted = false;
  // Vulkan lets a wait succeed on a lost device.
  std::function<void()> meanwhile = [&] {
    if (!std::exchange(isSubmitted, false))
      return;
    failOnly(spy, "vkQueueSubmit", VK_ERROR_DEVICE_LOST);
    checkFails(PUMICE_ERROR_DEVICE_LOST, "lost", [&] { example.matches(program, other, 0); });
  };
  auto ask = [](void *action) { return (*static_cast<std::function<void()> *>(action))(), 0; };
  runtime::Instance instance(program, {.should_cancel = ask, .user_data = &meanwhile});
  spy.fault = [&](const std::string &function) {
    isSubmitted = isSubmitted || function == "vkQueueSubmit";
    return function == "vkWaitForFences" ? VK_TIMEOUT : VK_SUCCESS;
  };
  checkFails(PUMICE_ERROR_DEVICE_LOST, "lost", [&] { example.matches(program, instance, 0); });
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
  spy.poseAs(VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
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
