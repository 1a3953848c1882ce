// The extensions and Vulkan feature bits behind each name in `format/features.h`.
#pragma once

#include <vulkan/vulkan_core.h>

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::engine {

using Names = std::set<std::string, std::less<>>;

/// Required by any kernel that has a subgroup size. Targets state the size instead of the feature.
inline constexpr std::string_view kSubgroupSizeControl = "subgroupSizeControl";

/// Puts `structure` into the pNext chain that `head` starts.
template <class Head, class Structure> void chain(Head &head, Structure &structure) {
  structure.pNext = head.pNext;
  head.pNext = &structure;
}

/// Vulkan's feature structures, chained for a query or for creating a device.
class FeatureChain {
public:
  /// Chains the structures of these extensions, with every bit clear.
  explicit FeatureChain(const Names &extensions);
  FeatureChain(const FeatureChain &) = delete;
  FeatureChain &operator=(const FeatureChain &) = delete;

  static Names extensionsFor(const Names &features);

  VkPhysicalDeviceFeatures2 *head() { return &head_; }
  void enable(std::string_view feature);
  /// Whether all the bits of `feature` are set.
  bool has(std::string_view feature);

private:
  std::vector<VkBool32 *> bitsOf(std::string_view feature);

  VkPhysicalDeviceFeatures2 head_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures storage16_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features float16_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceVulkanMemoryModelFeatures memoryModel_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceCooperativeMatrix2FeaturesNV matrix2_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dotProduct_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizeControl_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
};

} // namespace pumice::engine
