#pragma once

#include "gpu/Features.h"
#include "gpu/Functions.h"
#include "pumice/pumice.h"

#include <optional>

namespace pumice::engine {

/// What one device of Vulkan 1.1 or later offers.
class PhysicalDevice {
public:
  PhysicalDevice(const InstanceFunctions &vk, VkPhysicalDevice handle);
  PhysicalDevice(const PhysicalDevice &) = delete;
  PhysicalDevice &operator=(const PhysicalDevice &) = delete;

  VkPhysicalDevice handle() const { return handle_; }
  const pumice_device_info &info() const { return info_; }
  const VkPhysicalDeviceProperties &properties() const { return properties_.properties; }
  const std::vector<VkQueueFamilyProperties> &queueFamilies() const { return queueFamilies_; }
  std::optional<uint32_t> computeFamily() const;

  bool hasExtension(std::string_view name) const { return extensions_.contains(name); }
  const Names &features() const { return features_; }
  bool hasFeature(std::string_view name) const { return features_.contains(name); }
  /// Nothing for a name that this runtime does not know.
  std::optional<uint64_t> limit(std::string_view name) const;
  /// Whether a pipeline can be made to run full subgroups of this size.
  bool runsSubgroupsOf(uint32_t size) const;
  /// False if pipelines have only one size anyway, and may not ask for it.
  bool canRequireSubgroupSize() const {
    return (sizeControl_.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  }

private:
  void queryProperties(const InstanceFunctions &vk);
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
  std::vector<VkQueueFamilyProperties> queueFamilies_;
  Names extensions_;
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
