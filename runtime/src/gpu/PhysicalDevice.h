#pragma once

#include "gpu/Features.h"
#include "gpu/Functions.h"
#include "pumice/pumice.h"

#include <optional>

namespace pumice::engine {

/// What one device of Vulkan 1.1 or later offers.
class PhysicalDevice {
public:
  PhysicalDevice(const InstanceFunctions &vk, VkPhysicalDevice handle, uint32_t instanceVersion);
  PhysicalDevice(const PhysicalDevice &) = delete;
  PhysicalDevice &operator=(const PhysicalDevice &) = delete;

  VkPhysicalDevice handle() const { return handle_; }
  const pumice_device_info &info() const { return info_; }
  const VkPhysicalDeviceProperties &properties() const { return properties_.properties; }
  const std::vector<VkQueueFamilyProperties> &queueFamilies() const { return queueFamilies_; }
  std::optional<uint32_t> computeFamily() const;

  const Api &api() const { return api_; }
  const Names &features() const { return features_; }
  bool hasFeature(std::string_view name) const { return features_.contains(name); }
  /// Nothing for a name that this runtime does not know.
  std::optional<uint64_t> limit(std::string_view name) const;
  uint64_t largestBuffer() const {
    return std::min(limit("maxMemoryAllocationSize"), limit("maxBufferSize")).value_or(0);
  }
  /// Whether the device's main memory is the host's too, and can be mapped.
  bool hasUnifiedMemory() const { return hasUnifiedMemory_; }
  /// Whether a pipeline can be made to run full subgroups of this size.
  bool runsSubgroupsOf(uint32_t size) const;
  /// If not, pipelines have the one size without asking for it.
  bool hasSeveralSubgroupSizes() const {
    return sizeControl_.minSubgroupSize != sizeControl_.maxSubgroupSize;
  }

private:
  void queryProperties(const InstanceFunctions &vk);
  void queryMemory(const InstanceFunctions &vk);
  bool hasMatrix2Shapes(const InstanceFunctions &vk) const;
  void queryMatrixShapes(const InstanceFunctions &vk);
  void queryFeatures(const InstanceFunctions &vk);

  VkPhysicalDevice handle_;
  VkPhysicalDeviceProperties2 properties_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceSubgroupProperties subgroup_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizeControl_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceFloatControlsProperties floatControls_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceCooperativeMatrixPropertiesKHR matrix_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
  VkPhysicalDeviceCooperativeMatrix2PropertiesNV matrix2_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_PROPERTIES_NV};
  std::vector<VkQueueFamilyProperties> queueFamilies_;
  Api api_;
  bool hasUnifiedMemory_ = false;
  Names features_;

  // What `info_` points to.
  std::string driver_;
  std::vector<pumice_limit> limits_;
  std::vector<const char *> featureNames_;
  std::vector<pumice_matrix_shape> matrixShapes_;
  pumice_device_info info_{};
};

/// Runs one of Vulkan's count-then-fill queries.
template <class T, class Query> std::vector<T> enumerate(const T &blank, const Query &query) {
  uint32_t count = 0;
  checkVulkan(query(&count, nullptr), "describe this machine's devices");
  std::vector<T> items(count, blank);
  checkVulkan(query(&count, items.data()), "describe this machine's devices");
  items.resize(count);
  return items;
}

} // namespace pumice::engine
