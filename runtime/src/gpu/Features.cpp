#include "gpu/Features.h"

#include "pumice/format/features.h"

#include <algorithm>
#include <cstring>

namespace pumice::engine {

using namespace format;

bool Api::isCore(std::string_view extension) const {
  constexpr auto kPromotions = std::to_array<std::pair<std::string_view, uint32_t>>({
      {VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME, VK_API_VERSION_1_2},
      {VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, VK_API_VERSION_1_2},
      {VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME, VK_API_VERSION_1_2},
      {VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, VK_API_VERSION_1_2},
      {VK_KHR_MAINTENANCE_4_EXTENSION_NAME, VK_API_VERSION_1_3},
      {VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, VK_API_VERSION_1_3},
      {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_API_VERSION_1_3},
  });
  return std::ranges::any_of(kPromotions, [&](const auto &promotion) {
    return promotion.first == extension && promotion.second <= version;
  });
}

FeatureChain::FeatureChain(Api api) : api_(std::move(api)) {
  auto add = [&](auto &structure, const char *extension) {
    if (api_.provides(extension))
      chain(head_, structure);
  };
  chain(head_, storage16_);
  chain(head_, ycbcr_);
  add(statistics_, VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
  add(float16_, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME);
  add(memoryModel_, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME);
  add(matrix_, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
  add(matrix2_, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME);
  add(dotProduct_, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  add(sizeControl_, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
}

Names FeatureChain::extensionsFor(const Names &features) {
  constexpr auto kNeeds = std::to_array<std::pair<std::string_view, const char *>>({
      {kShaderFloat16, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME},
      {kSignedZeroInfNanPreserve, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME},
      {kRoundingModeRte, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME},
      {kCooperativeMatrix, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME},
      {kCooperativeMatrix, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME},
      {kCooperativeMatrix2, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME},
      {kCooperativeMatrix2, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME},
      {kCooperativeMatrix2, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME},
      {kIntegerDotProduct, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME},
      {kSubgroupSizeControl, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME},
      {kHardwareBuffers, VK_ANDROID_EXTERNAL_MEMORY_ANDROID_HARDWARE_BUFFER_EXTENSION_NAME},
      {kHardwareBuffers, VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME},
      {kPipelineStatistics, VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME},
  });
  Names extensions;
  for (auto [feature, extension] : kNeeds)
    if (features.contains(feature))
      extensions.insert(extension);
  return extensions;
}

std::vector<VkBool32 *> FeatureChain::bitsOf(std::string_view feature) {
  if (feature == kShaderFloat16)
    return {&float16_.shaderFloat16};
  if (feature == kStorageBuffer16BitAccess)
    return {&storage16_.storageBuffer16BitAccess};
  if (feature == kIntegerDotProduct)
    return {&dotProduct_.shaderIntegerDotProduct};
  if (feature == kSubgroupSizeControl)
    return {&sizeControl_.subgroupSizeControl, &sizeControl_.computeFullSubgroups};
  if (feature == kHardwareBuffers)
    return {&ycbcr_.samplerYcbcrConversion};
  if (feature == kPipelineStatistics)
    return {&statistics_.pipelineExecutableInfo};
  // Once the memory model is on, even an ordinary atomic needs its device scope.
  if (feature == kCooperativeMatrix)
    return {&matrix_.cooperativeMatrix, &memoryModel_.vulkanMemoryModel,
            &memoryModel_.vulkanMemoryModelDeviceScope};
  if (feature != kCooperativeMatrix2)
    return {};
  std::vector<VkBool32 *> bits = bitsOf(kCooperativeMatrix);
  bits.insert(bits.end(),
              {&matrix2_.cooperativeMatrixWorkgroupScope,
               &matrix2_.cooperativeMatrixFlexibleDimensions, &matrix2_.cooperativeMatrixReductions,
               &matrix2_.cooperativeMatrixConversions,
               &matrix2_.cooperativeMatrixPerElementOperations,
               &matrix2_.cooperativeMatrixTensorAddressing});
  return bits;
}

void FeatureChain::enable(std::string_view feature) {
  for (VkBool32 *bit : bitsOf(feature))
    *bit = VK_TRUE;
}

void FeatureChain::read(const VkDeviceCreateInfo &creation) {
  for (const auto *given = static_cast<const VkBaseInStructure *>(creation.pNext); given;
       given = given->pNext) {
    auto take = [&](auto &own) {
      if (given->sType != own.sType)
        return false;
      void *next = own.pNext;
      std::memcpy(&own, given, sizeof own);
      own.pNext = next;
      return true;
    };
    [&](auto &...own) { (take(own), ...); }(storage16_, float16_, memoryModel_, matrix_, matrix2_,
                                            dotProduct_, sizeControl_, ycbcr_);
    if (VkPhysicalDeviceVulkan11Features core{
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
        take(core)) {
      storage16_.storageBuffer16BitAccess = core.storageBuffer16BitAccess;
      ycbcr_.samplerYcbcrConversion = core.samplerYcbcrConversion;
    }
    if (VkPhysicalDeviceVulkan12Features core{
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
        take(core)) {
      float16_.shaderFloat16 = core.shaderFloat16;
      memoryModel_.vulkanMemoryModel = core.vulkanMemoryModel;
      memoryModel_.vulkanMemoryModelDeviceScope = core.vulkanMemoryModelDeviceScope;
    }
    if (VkPhysicalDeviceVulkan13Features core{
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
        take(core)) {
      dotProduct_.shaderIntegerDotProduct = core.shaderIntegerDotProduct;
      sizeControl_.subgroupSizeControl = core.subgroupSizeControl;
      sizeControl_.computeFullSubgroups = core.computeFullSubgroups;
    }
  }
}

bool FeatureChain::has(std::string_view feature) {
  return std::ranges::all_of(extensionsFor({std::string(feature)}),
                             [&](const std::string &name) { return api_.provides(name); }) &&
         std::ranges::all_of(bitsOf(feature), [](const VkBool32 *bit) { return *bit != VK_FALSE; });
}

} // namespace pumice::engine
