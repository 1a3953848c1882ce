#include "Interposer.h"
#include "Models.h"

#include "gpu/Device.h"

#include <catch2/generators/catch_generators.hpp>

using namespace pumice;
using namespace pumice::test;

namespace {

/// It needs halves, subgroups of a fixed size, matrices and float controls.
std::span<const std::byte> demandingProgram() {
  return lowered("product", "--target native --precision fp16");
}

std::function<void(VkPhysicalDeviceProperties2 &)> editDevice;

void editProperties(std::function<void(VkPhysicalDeviceProperties2 &)> edit) {
  editDevice = std::move(edit);
  REPLACE(GetPhysicalDeviceProperties,
          [](VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
            VkPhysicalDeviceProperties2 whole{};
            ORIGINAL(GetPhysicalDeviceProperties)(device, &whole.properties);
            editDevice(whole);
            *properties = whole.properties;
          });
  REPLACE(GetPhysicalDeviceProperties2,
          [](VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
            ORIGINAL(GetPhysicalDeviceProperties2)(device, properties);
            editDevice(*properties);
          });
}

void listOnlyCooperativeMatrices() {
  REPLACE(EnumerateDeviceExtensionProperties,
          [](VkPhysicalDevice, const char *, uint32_t *count, VkExtensionProperties *items) {
            *count = 1;
            if (items)
              *items = {VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME};
            return VK_SUCCESS;
          });
}

/// An application that enables features as Vulkan 1.3 has them.
struct ModernApplication {
  engine::Driver driver{pumice_vulkan_context{}};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
      .cooperativeMatrix = VK_TRUE};
  VkPhysicalDeviceVulkan13Features core13{.sType =
                                              VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                          .pNext = &matrices,
                                          .subgroupSizeControl = VK_TRUE,
                                          .computeFullSubgroups = VK_TRUE};
  VkPhysicalDeviceVulkan12Features core12{.sType =
                                              VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                          .pNext = &core13,
                                          .shaderFloat16 = VK_TRUE,
                                          .vulkanMemoryModel = VK_TRUE,
                                          .vulkanMemoryModelDeviceScope = VK_TRUE};
  const char *extension = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
  float priority = 1;
  VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                .queueCount = 1,
                                .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .pNext = &core12,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .enabledExtensionCount = 1,
                          .ppEnabledExtensionNames = &extension};
  pumice_vulkan_context context{.struct_size = sizeof context,
                                .instance = driver.instance(),
                                .physical_device = driver.devices()[driver.select("")].handle(),
                                .device_info = &info,
                                .api_version = VK_API_VERSION_1_3};

  bool createDeviceAndRun() {
    REQUIRE(driver.vk().CreateDevice(context.physical_device, &info, nullptr, &context.device) ==
            VK_SUCCESS);
    auto destroy = [&](VkDevice device) { driver.vk().DestroyDevice(device, nullptr); };
    std::unique_ptr<VkDevice_T, decltype(destroy)> owner(context.device, destroy);
    engine::DeviceFunctions vk;
    vk.load(driver.vk().GetDeviceProcAddr, context.device);
    vk.GetDeviceQueue(context.device, 0, 0, &context.queue);
    return sharesEqually(runtime::Program(demandingProgram(), {.vulkan = &context}));
  }
};

} // namespace

TEST_CASE("features that are core need no extension, where the version has them", "[features]") {
  Interposer loader;
  auto run = [&] { return sharesEqually(runtime::Program(demandingProgram(), loader.options())); };
  SECTION("Vulkan 1.3 without their extensions") {
    listOnlyCooperativeMatrices();
    CHECK(run());
  }
  SECTION("Vulkan 1.1 with them") {
    editProperties([](auto &device) { device.properties.apiVersion = VK_API_VERSION_1_1; });
    CHECK(run());
  }
  SECTION("Vulkan 1.2 without them") {
    listOnlyCooperativeMatrices();
    editProperties([](auto &device) { device.properties.apiVersion = VK_API_VERSION_1_2; });
    checkFails(PUMICE_ERROR_DEVICE, "subgroupSizeControl", run);
    CHECK(outcomeOf(run).message.find("shaderFloat16") == std::string::npos);
  }
}

TEST_CASE("a feature that the driver advertises and refuses is left out", "[features]") {
  Interposer loader;
  REPLACE(CreateDevice, [](VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                           const VkAllocationCallbacks *allocator, VkDevice *device) {
    auto *dots = findIn<VkPhysicalDeviceShaderIntegerDotProductFeatures>(
        info->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
    return dots && dots->shaderIntegerDotProduct != VK_FALSE
               ? VK_ERROR_FEATURE_NOT_PRESENT
               : ORIGINAL(CreateDevice)(physical, info, allocator, device);
  });
  CHECK(sharesEqually(runtime::Program(demandingProgram(), loader.options())));
}

TEST_CASE("on a borrowed device only what was enabled counts", "[features]") {
  ModernApplication application;
  auto run = [&] { return application.createDeviceAndRun(); };
  SECTION("everything") { CHECK(run()); }
  SECTION("a feature is off") {
    application.core13.computeFullSubgroups = VK_FALSE;
    checkFails(PUMICE_ERROR_DEVICE, "subgroupSizeControl (enable it", run);
  }
  SECTION("an extension is off") {
    application.info.enabledExtensionCount = 0;
    application.core13.pNext = nullptr;
    checkFails(PUMICE_ERROR_DEVICE, "cooperativeMatrix (enable it", run);
  }
  SECTION("the instance is said to be older") {
    application.context.api_version = VK_API_VERSION_1_1;
    checkFails(PUMICE_ERROR_DEVICE, "shaderFloat16", run);
    application.context.api_version = VK_API_VERSION_1_0;
    checkFails(PUMICE_ERROR_USAGE, "1.1 or later", run);
  }
  SECTION("the memory model forbids atomics") {
    application.core12.vulkanMemoryModelDeviceScope = VK_FALSE;
    checkFails(PUMICE_ERROR_DEVICE, "vulkanMemoryModelDeviceScope", run);
  }
}

TEST_CASE("each limit that a program passes is named", "[features]") {
  Interposer loader;
  editProperties([](VkPhysicalDeviceProperties2 &device) {
    device.properties.limits.maxPerStageResources =
        device.properties.limits.maxDescriptorSetStorageBuffers = 1;
    if (auto *buffers = findIn<VkPhysicalDeviceMaintenance4Properties>(
            device.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES))
      buffers->maxBufferSize = 1024;
    if (auto *sizes = findIn<VkPhysicalDeviceSubgroupSizeControlProperties>(
            device.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES)) {
      sizes->maxSubgroupSize *= 2;
      sizes->maxComputeWorkgroupSubgroups = 1;
    }
  });
  checkFails(PUMICE_ERROR_DEVICE,
             GENERATE("maxPerStageResources", "maxDescriptorSetStorageBuffers", "maxBufferSize",
                      "maxComputeWorkgroupSubgroups"),
             [&] { runtime::Program(demandingProgram(), loader.options()); });
}

TEST_CASE("a plan is passed over on a driver that gets subgroups or matrices wrong", "[features]") {
  constexpr uint32_t kShuffleXor = 346, kMatrixMulAdd = 4459;
  static uint32_t spoilt = 0;
  spoilt = GENERATE_COPY(kShuffleXor, kMatrixMulAdd);
  Interposer loader;
  REPLACE(CreateShaderModule, [](VkDevice device, const VkShaderModuleCreateInfo *given,
                                 const VkAllocationCallbacks *allocator, VkShaderModule *module) {
    VkShaderModuleCreateInfo info = *given;
    std::vector words(info.pCode, info.pCode + (info.codeSize / sizeof(uint32_t)));
    uint32_t firstSum = 0;
    for (size_t at = 5; at < words.size(); at += words[at] >> 16) {
      if ((words[at] & 0xFFFF) != spoilt)
        continue;
      // A shuffle by the scope's number, or a product that forgets what came before it.
      firstSum = firstSum != 0 ? firstSum : words[at + 5];
      words[at + 5] = spoilt == kShuffleXor ? words[at + 3] : firstSum;
    }
    info.pCode = words.data();
    return ORIGINAL(CreateShaderModule)(device, &info, allocator, module);
  });
  checkFails(PUMICE_ERROR_DEVICE, spoilt == kShuffleXor ? "working subgroups" : "working matrices",
             [&] { runtime::Program(demandingProgram(), loader.options()); });
  CHECK(sharesEqually(runtime::Program(lowered("product"), loader.options())));
}
