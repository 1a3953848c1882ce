// Every Vulkan function that the runtime calls, looked up at run time.
#pragma once

#include <vulkan/vulkan_core.h>
// After the core, which it needs.
#include <vulkan/vulkan_android.h>

// clang-format off
#define PUMICE_INSTANCE_FUNCTIONS(X)                                                               \
  X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties)                                \
  X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2)     \
  X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties)                   \
  X(CreateDevice) X(DestroyDevice) X(GetDeviceProcAddr)

#define PUMICE_DEVICE_FUNCTIONS(X)                                                                 \
  X(GetDeviceQueue) X(QueueSubmit) X(QueueWaitIdle)                                                \
  X(CreateFence) X(DestroyFence) X(ResetFences) X(GetFenceStatus) X(WaitForFences)                 \
  X(CreateImageView) X(DestroyImageView) X(CreateShaderModule) X(DestroyShaderModule)              \
  X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout)                                       \
  X(CreatePipelineLayout) X(DestroyPipelineLayout) X(CreateComputePipelines) X(DestroyPipeline)    \
  X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData)                           \
  X(CreateDescriptorPool) X(DestroyDescriptorPool)                                                 \
  X(AllocateDescriptorSets) X(UpdateDescriptorSets)                                                \
  X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults)                                    \
  X(CreateCommandPool) X(DestroyCommandPool) X(ResetCommandPool) X(AllocateCommandBuffers)         \
  X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdPipelineBarrier)                                  \
  X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants)                                  \
  X(CmdDispatch) X(CmdDispatchIndirect) X(CmdResetQueryPool) X(CmdWriteTimestamp)                  \
  X(CmdCopyBuffer) X(CmdCopyBufferToImage) X(CmdCopyImageToBuffer)                                 \
  X(CmdFillBuffer) X(CmdClearColorImage)                                        \
  X(CreateImage) X(DestroyImage) X(AllocateMemory) X(FreeMemory) X(BindImageMemory)                \
  X(CreateSampler) X(DestroySampler)

// Null without their extensions or features.
#define PUMICE_OPTIONAL_INSTANCE_FUNCTIONS(X)                                                      \
  X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)                                               \
  X(GetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV)

#define PUMICE_OPTIONAL_DEVICE_FUNCTIONS(X)                                                        \
  X(GetAndroidHardwareBufferPropertiesANDROID)                                                     \
  X(CreateSamplerYcbcrConversion) X(DestroySamplerYcbcrConversion)                                 \
  X(GetPipelineExecutablePropertiesKHR) X(GetPipelineExecutableStatisticsKHR)
// clang-format on

namespace pumice::engine {

#define PUMICE_DECLARE_FUNCTION(name) PFN_vk##name name = nullptr;

struct InstanceFunctions {
  PFN_vkGetInstanceProcAddr GetInstanceProcAddr = nullptr;
  PUMICE_INSTANCE_FUNCTIONS(PUMICE_DECLARE_FUNCTION)
  PUMICE_OPTIONAL_INSTANCE_FUNCTIONS(PUMICE_DECLARE_FUNCTION)

  void load(VkInstance instance);
};

struct DeviceFunctions {
  PUMICE_DEVICE_FUNCTIONS(PUMICE_DECLARE_FUNCTION)
  PUMICE_OPTIONAL_DEVICE_FUNCTIONS(PUMICE_DECLARE_FUNCTION)

  void load(PFN_vkGetDeviceProcAddr lookUp, VkDevice device);
};

#undef PUMICE_DECLARE_FUNCTION

/// Throws the error that stands for `result`. `action` completes "Vulkan could not".
[[noreturn]] void raiseVulkan(VkResult result, const char *action);

inline void checkVulkan(VkResult result, const char *action) {
  if (result < VK_SUCCESS)
    raiseVulkan(result, action);
}

} // namespace pumice::engine
