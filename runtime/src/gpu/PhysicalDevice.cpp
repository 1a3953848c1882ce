#include "gpu/PhysicalDevice.h"

#include "pumice/format/features.h"
#include "support/Failure.h"

#include <algorithm>

namespace pumice::engine {
namespace {

std::vector<pumice_limit> namedLimits(const VkPhysicalDeviceLimits &limits,
                                      VkDeviceSize maxMemoryAllocationSize) {
#define PUMICE_LIMIT(name)                                                                         \
  {                                                                                                \
    #name, limits.name                                                                             \
  }
  return {PUMICE_LIMIT(maxImageDimension2D),
          PUMICE_LIMIT(maxImageDimension3D),
          PUMICE_LIMIT(maxStorageBufferRange),
          {"maxMemoryAllocationSize", maxMemoryAllocationSize},
          PUMICE_LIMIT(maxUniformBufferRange),
          PUMICE_LIMIT(maxPushConstantsSize),
          PUMICE_LIMIT(maxPerStageDescriptorStorageBuffers),
          PUMICE_LIMIT(maxPerStageDescriptorStorageImages),
          PUMICE_LIMIT(maxPerStageDescriptorSampledImages),
          PUMICE_LIMIT(maxComputeSharedMemorySize),
          PUMICE_LIMIT(maxComputeWorkGroupInvocations),
          PUMICE_LIMIT(maxComputeWorkGroupSize[0]),
          PUMICE_LIMIT(maxComputeWorkGroupSize[1]),
          PUMICE_LIMIT(maxComputeWorkGroupSize[2]),
          PUMICE_LIMIT(maxComputeWorkGroupCount[0]),
          PUMICE_LIMIT(maxComputeWorkGroupCount[1]),
          PUMICE_LIMIT(maxComputeWorkGroupCount[2])};
#undef PUMICE_LIMIT
}

uint64_t largestLocalHeap(const InstanceFunctions &vk, VkPhysicalDevice device) {
  VkPhysicalDeviceMemoryProperties memory{};
  vk.GetPhysicalDeviceMemoryProperties(device, &memory);
  uint64_t largest = 0;
  for (const VkMemoryHeap &heap : std::span(memory.memoryHeaps).first(memory.memoryHeapCount))
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0)
      largest = std::max<uint64_t>(largest, heap.size);
  return largest;
}

} // namespace

PhysicalDevice::PhysicalDevice(const InstanceFunctions &vk, VkPhysicalDevice handle)
    : handle_(handle) {
  for (const VkExtensionProperties &extension :
       enumerate(VkExtensionProperties{}, [&](uint32_t *count, VkExtensionProperties *items) {
         return vk.EnumerateDeviceExtensionProperties(handle, nullptr, count, items);
       }))
    extensions_.insert(extension.extensionName);
  queueFamilies_ =
      enumerate(VkQueueFamilyProperties{}, [&](uint32_t *count, VkQueueFamilyProperties *items) {
        vk.GetPhysicalDeviceQueueFamilyProperties(handle, count, items);
        return VK_SUCCESS;
      });
  queryProperties(vk);
  queryFeatures(vk);
  if (hasFeature(format::kCooperativeMatrix))
    queryMatrixShapes(vk);

  info_.name = properties().deviceName;
  info_.driver = driver_.c_str();
  info_.type = properties().deviceType <= VK_PHYSICAL_DEVICE_TYPE_CPU
                   ? static_cast<pumice_device_type>(properties().deviceType)
                   : PUMICE_DEVICE_OTHER;
  info_.vendor_id = properties().vendorID;
  info_.api_version = properties().apiVersion;
  info_.subgroup_size = runsSubgroupsOf(subgroup_.subgroupSize) ? subgroup_.subgroupSize : 0;
  info_.memory_size = largestLocalHeap(vk, handle);
  info_.limit_count = limits_.size();
  info_.limits = limits_.data();
  info_.feature_count = featureNames_.size();
  info_.features = featureNames_.data();
  info_.matrix_shape_count = matrixShapes_.size();
  info_.matrix_shapes = matrixShapes_.data();
}

void PhysicalDevice::queryProperties(const InstanceFunctions &vk) {
  VkPhysicalDeviceMaintenance3Properties allocation{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceDriverProperties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM};
  auto add = [&](auto &structure, const char *extension) {
    if (hasExtension(extension))
      chain(properties_, structure);
  };
  chain(properties_, subgroup_);
  chain(properties_, allocation);
  add(sizeControl_, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  add(floatControls_, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
  add(driver, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME);
  add(nvidia, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
  add(amd, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME);
  add(arm, VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME);
  vk.GetPhysicalDeviceProperties2(handle_, &properties_);
  properties_.pNext = sizeControl_.pNext = floatControls_.pNext = nullptr;

  limits_ = namedLimits(properties().limits, allocation.maxMemoryAllocationSize);
  driver_ = driver.driverName[0] != '\0' ? message(driver.driverName, " ", driver.driverInfo)
                                         : message("version ", properties().driverVersion);
  info_.compute_units =
      std::max({nvidia.shaderSMCount, amd.activeComputeUnitCount, arm.shaderCoreCount});
}

void PhysicalDevice::queryFeatures(const InstanceFunctions &vk) {
  FeatureChain supported(extensions_);
  vk.GetPhysicalDeviceFeatures2(handle_, supported.head());

  constexpr VkSubgroupFeatureFlags kOperations = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                                 VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                                 VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  auto offers = [&](std::string_view feature) {
    if (feature == format::kSignedZeroInfNanPreserve)
      return floatControls_.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE;
    if (feature == format::kSubgroupOperations)
      return (subgroup_.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
             (subgroup_.supportedOperations & kOperations) == kOperations;
    // Its shaders are SPIR-V 1.6.
    if (feature == format::kCooperativeMatrix2 && properties().apiVersion < VK_API_VERSION_1_3)
      return false;
    return supported.has(feature);
  };
  for (std::string_view feature : format::kFeatures)
    if (offers(feature))
      featureNames_.push_back(features_.emplace(feature).first->c_str());
  if (offers(kSubgroupSizeControl))
    features_.emplace(kSubgroupSizeControl);
}

void PhysicalDevice::queryMatrixShapes(const InstanceFunctions &vk) {
  using Product = VkCooperativeMatrixPropertiesKHR;
  if (!vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR)
    return;
  for (const Product &product :
       enumerate(Product{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR},
                 [&](uint32_t *count, Product *items) {
                   return vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(handle_, count, items);
                 }))
    if (product.scope == VK_SCOPE_SUBGROUP_KHR && product.AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
        product.BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
        product.CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
        product.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR)
      matrixShapes_.push_back({product.MSize, product.NSize, product.KSize});
}

std::optional<uint32_t> PhysicalDevice::computeFamily() const {
  for (uint32_t family = 0; family < queueFamilies_.size(); ++family)
    if ((queueFamilies_[family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0)
      return family;
  return std::nullopt;
}

std::optional<uint64_t> PhysicalDevice::limit(std::string_view name) const {
  for (const pumice_limit &limit : limits_)
    if (limit.name == name)
      return limit.value;
  return std::nullopt;
}

bool PhysicalDevice::runsSubgroupsOf(uint32_t size) const {
  return hasFeature(kSubgroupSizeControl) && size >= sizeControl_.minSubgroupSize &&
         size <= sizeControl_.maxSubgroupSize && (size & (size - 1)) == 0 &&
         (canRequireSubgroupSize() || sizeControl_.minSubgroupSize == sizeControl_.maxSubgroupSize);
}

} // namespace pumice::engine
