#include "gpu/Features.h"

#include "pumice/format/features.h"

#include <algorithm>

namespace pumice::engine {

using namespace format;

FeatureChain::FeatureChain(const Names &extensions) {
  auto add = [&](auto &structure, const char *extension) {
    if (extensions.contains(extension))
      chain(head_, structure);
  };
  chain(head_, storage16_);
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
      {kCooperativeMatrix, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME},
      {kCooperativeMatrix, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME},
      {kCooperativeMatrix2, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME},
      {kCooperativeMatrix2, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME},
      {kCooperativeMatrix2, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME},
      {kIntegerDotProduct, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME},
      {kSubgroupSizeControl, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME},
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

bool FeatureChain::has(std::string_view feature) {
  return std::ranges::all_of(bitsOf(feature), [](const VkBool32 *bit) { return *bit != VK_FALSE; });
}

} // namespace pumice::engine
