#pragma once

#include "pumice/pumice_vulkan.h"

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace pumice::test {

/// Stands between the runtime and the real driver, to count what it does and to make it fail.
/// Only one may exist at a time.
struct VulkanSpy {
  VulkanSpy();
  VulkanSpy(const VulkanSpy &) = delete;
  VulkanSpy &operator=(const VulkanSpy &) = delete;
  ~VulkanSpy();

  pumice_load_options options() const { return {.vulkan = &context}; }
  void poseAs(VkPhysicalDeviceType type);

  /// Asked before each function that can fail. Anything but success is returned in its place.
  std::function<VkResult(const std::string &function)> fault;
  /// Change what the device says of itself.
  std::function<void(VkPhysicalDeviceProperties &)> editProperties;
  bool hidesExtensions = false;
  /// Makes mapped memory a separate copy, which only flushing and invalidating keep in step.
  bool incoherentMemory = false;

  std::map<std::string, size_t> calls;
  /// Created and not yet destroyed.
  int64_t liveObjects = 0;
  struct Memory {
    size_t size = 0;
    std::byte *real = nullptr;
    std::vector<std::byte> hostCopy;
  };
  std::map<VkDeviceMemory, Memory> memories;
  size_t initialCacheSize = 0;

  pumice_vulkan_context context;
  std::mutex mutex;
};

} // namespace pumice::test
