#include "gpu/PhysicalDevice.h"

#include "pumice/format/features.h"
#include "support/Failure.h"

#include <algorithm>

namespace pumice::engine {
namespace {

std::vector<pumice_limit> namedLimits(const VkPhysicalDeviceLimits &limits) {
#define PUMICE_LIMIT(name)                                                                         \
  {                                                                                                \
    #name, limits.name                                                                             \
  }
  return {PUMICE_LIMIT(maxImageDimension2D),
          PUMICE_LIMIT(maxImageDimension3D),
          PUMICE_LIMIT(maxStorageBufferRange),
          PUMICE_LIMIT(maxUniformBufferRange),
          PUMICE_LIMIT(maxPushConstantsSize),
          PUMICE_LIMIT(maxPerStageDescriptorStorageBuffers),
          PUMICE_LIMIT(maxPerStageDescriptorStorageImages),
          PUMICE_LIMIT(maxPerStageDescriptorSampledImages),
          PUMICE_LIMIT(maxPerStageResources),
          PUMICE_LIMIT(maxDescriptorSetStorageBuffers),
          PUMICE_LIMIT(maxDescriptorSetStorageImages),
          PUMICE_LIMIT(maxDescriptorSetSampledImages),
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

template <class Product> bool sumsHalvesInFloats(const Product &product) {
  return product.AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
         product.BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
         product.CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
         product.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
         product.saturatingAccumulation == VK_FALSE;
}

} // namespace

PhysicalDevice::PhysicalDevice(const InstanceFunctions &vk, VkPhysicalDevice handle,
                               uint32_t instanceVersion)
    : handle_(handle) {
  vk.GetPhysicalDeviceProperties(handle, &properties_.properties);
  api_.version = std::min(instanceVersion, properties().apiVersion);
  for (const VkExtensionProperties &extension :
       enumerate(VkExtensionProperties{}, [&](uint32_t *count, VkExtensionProperties *items) {
         return vk.EnumerateDeviceExtensionProperties(handle, nullptr, count, items);
       }))
    api_.extensions.insert(extension.extensionName);
  queueFamilies_ =
      enumerate(VkQueueFamilyProperties{}, [&](uint32_t *count, VkQueueFamilyProperties *items) {
        vk.GetPhysicalDeviceQueueFamilyProperties(handle, count, items);
        return VK_SUCCESS;
      });
  queryProperties(vk);
  queryMemory(vk);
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
  VkPhysicalDeviceMaintenance4Properties buffers{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
  VkPhysicalDeviceDriverProperties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM};
  auto add = [&](auto &structure, const char *extension) {
    if (api_.provides(extension))
      chain(properties_, structure);
  };
  chain(properties_, subgroup_);
  chain(properties_, allocation);
  add(sizeControl_, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  add(floatControls_, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
  add(matrix_, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
  add(matrix2_, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME);
  add(buffers, VK_KHR_MAINTENANCE_4_EXTENSION_NAME);
  add(driver, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME);
  add(nvidia, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
  add(amd, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME);
  add(arm, VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME);
  vk.GetPhysicalDeviceProperties2(handle_, &properties_);
  properties_.pNext = sizeControl_.pNext = floatControls_.pNext = matrix_.pNext = matrix2_.pNext =
      nullptr;

  limits_ = namedLimits(properties().limits);
  limits_.push_back({"maxMemoryAllocationSize", allocation.maxMemoryAllocationSize});
  limits_.push_back({"maxBufferSize", buffers.maxBufferSize != 0
                                          ? buffers.maxBufferSize
                                          : allocation.maxMemoryAllocationSize});
  if (sizeControl_.maxComputeWorkgroupSubgroups != 0)
    limits_.push_back({"maxComputeWorkgroupSubgroups", sizeControl_.maxComputeWorkgroupSubgroups});
  driver_ = driver.driverName[0] != '\0' ? message(driver.driverName, " ", driver.driverInfo)
                                         : message("version ", properties().driverVersion);
  info_.compute_units =
      std::max({nvidia.shaderSMCount, amd.activeComputeUnitCount, arm.shaderCoreCount});
}

void PhysicalDevice::queryMemory(const InstanceFunctions &vk) {
  VkPhysicalDeviceMemoryProperties memory{};
  vk.GetPhysicalDeviceMemoryProperties(handle_, &memory);
  auto largestHeapWith = [&](VkMemoryPropertyFlags flags) {
    uint64_t largest = 0;
    for (const VkMemoryType &type : std::span(memory.memoryTypes).first(memory.memoryTypeCount))
      if ((type.propertyFlags & flags) == flags)
        largest = std::max<uint64_t>(largest, memory.memoryHeaps[type.heapIndex].size);
    return largest;
  };
  info_.memory_size = largestHeapWith(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  hasUnifiedMemory_ = properties().deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU &&
                      info_.memory_size == largestHeapWith(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                                                           VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT);
}

void PhysicalDevice::queryFeatures(const InstanceFunctions &vk) {
  FeatureChain supported(api_);
  vk.GetPhysicalDeviceFeatures2(handle_, supported.head());

  constexpr VkSubgroupFeatureFlags kOperations = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                                 VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                                 VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  auto offers = [&](std::string_view feature) {
    if (feature == format::kSignedZeroInfNanPreserve)
      return floatControls_.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE;
    if (feature == format::kRoundingModeRte)
      return floatControls_.shaderRoundingModeRTEFloat16 != VK_FALSE &&
             floatControls_.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
    if (feature == format::kSubgroupOperations)
      return (subgroup_.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
             (subgroup_.supportedOperations & kOperations) == kOperations;
    if (!supported.has(feature))
      return false;
    if (feature == format::kCooperativeMatrix)
      return (matrix_.cooperativeMatrixSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
    // No query tells. Drivers with NVIDIA's extension are known to, and a test at load makes sure.
    if (feature == format::kQuadFragments)
      return api_.provides(VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME) &&
             supported.has(format::kCooperativeMatrix) && subgroup_.subgroupSize == 32;
    // Its shaders are SPIR-V 1.6.
    return feature != format::kCooperativeMatrix2 ||
           (api_.version >= VK_API_VERSION_1_3 && hasMatrix2Shapes(vk));
  };
  for (std::string_view feature : format::kFeatures)
    if (offers(feature))
      featureNames_.push_back(features_.emplace(feature).first->c_str());
  for (std::string_view feature : {kSubgroupSizeControl, kHardwareBuffers, kPipelineStatistics})
    if (offers(feature))
      features_.emplace(feature);
}

bool PhysicalDevice::hasMatrix2Shapes(const InstanceFunctions &vk) const {
  using Product = VkCooperativeMatrixFlexibleDimensionsPropertiesNV;
  auto query = vk.GetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV;
  if (!query ||
      matrix2_.cooperativeMatrixWorkgroupScopeMaxWorkgroupSize <
          format::kMatrix2Workgroups.back() ||
      matrix2_.cooperativeMatrixFlexibleDimensionsMaxDimension < format::kMatrix2LargestSide ||
      uint64_t{matrix2_.cooperativeMatrixWorkgroupScopeReservedSharedMemory} +
              format::kSharedBytesBesideMatrix2 >
          properties().limits.maxComputeSharedMemorySize)
    return false;
  std::vector<Product> products =
      enumerate(Product{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_FLEXIBLE_DIMENSIONS_PROPERTIES_NV},
                [&](uint32_t *count, Product *items) { return query(handle_, count, items); });
  auto divides = [](uint32_t granularity, size_t side) {
    return granularity != 0 && format::kMatrix2Granularity[side] % granularity == 0;
  };
  return std::ranges::all_of(format::kMatrix2Workgroups, [&](uint32_t invocations) {
    return std::ranges::any_of(products, [&](const Product &product) {
      return product.scope == VK_SCOPE_WORKGROUP_KHR &&
             product.workgroupInvocations == invocations && sumsHalvesInFloats(product) &&
             divides(product.MGranularity, 0) && divides(product.NGranularity, 1) &&
             divides(product.KGranularity, 2);
    });
  });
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
    if (product.scope == VK_SCOPE_SUBGROUP_KHR && sumsHalvesInFloats(product))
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
         (!hasSeveralSubgroupSizes() ||
          (sizeControl_.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0);
}

} // namespace pumice::engine
