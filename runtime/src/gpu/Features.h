// The extensions and Vulkan feature bits behind each name in `format/features.h`.
#pragma once

#include "gpu/Functions.h"

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::engine {

using Names = std::set<std::string, std::less<>>;

/// Required by any kernel that has a subgroup size. Targets state the size instead of the feature.
inline constexpr std::string_view kSubgroupSizeControl = "subgroupSizeControl";
// No program requires these.
inline constexpr std::string_view kHardwareBuffers = "androidHardwareBuffers";
inline constexpr std::string_view kPipelineStatistics = "pipelineExecutableInfo";

/// How much of Vulkan may be used.
struct Api {
  /// The lower of the instance's and the device's.
  uint32_t version;
  Names extensions;

  /// Whether the version has absorbed the extension. A device need not list such a one.
  bool isCore(std::string_view extension) const;
  bool provides(std::string_view extension) const {
    return extensions.contains(extension) || isCore(extension);
  }
};

/// Puts `structure` into the pNext chain that `head` starts.
template <class Head, class Structure> void chain(Head &head, Structure &structure) {
  structure.pNext = head.pNext;
  head.pNext = &structure;
}

/// Vulkan's feature structures, chained for a query or for creating a device.
class FeatureChain {
public:
  /// Chains the structures that `api` provides, with every bit clear.
  explicit FeatureChain(Api api);
  FeatureChain(const FeatureChain &) = delete;
  FeatureChain &operator=(const FeatureChain &) = delete;

  static Names extensionsFor(const Names &features);

  VkPhysicalDeviceFeatures2 *head() { return &head_; }
  void enable(std::string_view feature);
  /// Sets the bits that a device was created with, in whichever structures it named them.
  void read(const VkDeviceCreateInfo &creation);
  /// Whether the extensions of `feature` are provided, and all its bits are set.
  bool has(std::string_view feature);
  /// Whether the memory model is on without the scope that even an ordinary atomic then needs.
  bool forbidsAtomics() const {
    return memoryModel_.vulkanMemoryModel != VK_FALSE &&
           memoryModel_.vulkanMemoryModelDeviceScope == VK_FALSE;
  }

private:
  std::vector<VkBool32 *> bitsOf(std::string_view feature);

  Api api_;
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
  VkPhysicalDeviceSamplerYcbcrConversionFeatures ycbcr_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SAMPLER_YCBCR_CONVERSION_FEATURES};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
};

} // namespace pumice::engine
