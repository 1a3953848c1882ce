#include "gpu/Requirements.h"

#include "program/Expressions.h"
#include "support/Bytes.h"
#include "support/Failure.h"

#include <algorithm>
#include <map>

namespace pumice::engine {
namespace {

/// From the kernel's OpExecutionMode LocalSize, or 0 if it has none.
uint64_t invocationsOf(const fb::Kernel &kernel) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kExecutionMode = (6 << 16) | 16, kLocalSize = 17;
  std::span words(list(kernel.spirv()).data(), list(kernel.spirv()).size());
  for (size_t at = kHeaderWords; at + 5 < words.size(); at += std::max(words[at] >> 16, 1U))
    if (words[at] == kExecutionMode && words[at + 2] == kLocalSize)
      return uint64_t{words[at + 3]} * words[at + 4] * words[at + 5];
  return 0;
}

std::map<std::string_view, uint64_t> requiredLimits(const fb::Plan &plan,
                                                    const PhysicalDevice &device) {
  std::map<std::string_view, uint64_t> limits;
  auto need = [&](std::string_view name, uint64_t value) {
    limits[name] = std::max(limits[name], value);
  };
  if (plan.requirements())
    for (const fb::Limit *limit : list(plan.requirements()->limits()))
      need(text(limit->name()), limit->at_least());

  need("maxUniformBufferRange", uniformsSize(plan));
  for (const fb::Image *image : list(plan.images()))
    need(image->depth() == 0 ? "maxImageDimension2D" : "maxImageDimension3D",
         std::max({image->width(), image->height(), image->depth()}));
  for (const fb::Kernel *kernel : list(plan.kernels())) {
    auto count = [&](fb::BindingKind kind) {
      const auto &bindings = list(kernel->bindings());
      return static_cast<uint64_t>(std::count(bindings.begin(), bindings.end(), kind));
    };
    for (const char *name :
         {"maxPerStageDescriptorStorageBuffers", "maxDescriptorSetStorageBuffers"})
      need(name, count(fb::BindingKind::StorageBuffer));
    for (const char *name : {"maxPerStageDescriptorSampledImages", "maxDescriptorSetSampledImages"})
      need(name, count(fb::BindingKind::SampledImage));
    for (const char *name : {"maxPerStageDescriptorStorageImages", "maxDescriptorSetStorageImages"})
      need(name, count(fb::BindingKind::StorageImage));
    need("maxPerStageResources", list(kernel->bindings()).size());
    // Vulkan holds a pipeline to it only where the pipeline chooses its size.
    if (kernel->subgroup_size() != 0 && device.hasSeveralSubgroupSizes())
      need("maxComputeWorkgroupSubgroups", invocationsOf(*kernel) / kernel->subgroup_size());
    need("maxPushConstantsSize", uint64_t{kernel->push_constant_words()} * sizeof(uint32_t));
  }
  Expressions constants(plan);
  for (const fb::Buffer *buffer : list(plan.buffers()))
    for (const char *name : {"maxMemoryAllocationSize", "maxBufferSize"})
      need(name, static_cast<uint64_t>(
                     std::max<int64_t>(constants.valueOf(buffer->size()).value_or(0), 0)));
  return limits;
}

std::vector<std::string> missingMatrixShapes(const fb::Plan &plan,
                                             const pumice_device_info &device) {
  std::vector<std::string> missing;
  if (!plan.requirements())
    return missing;
  for (const fb::MatrixShape *shape : list(plan.requirements()->matrix_shapes()))
    if (std::ranges::none_of(std::span(device.matrix_shapes, device.matrix_shape_count),
                             [&](const pumice_matrix_shape &offered) {
                               return offered.m == shape->m() && offered.n == shape->n() &&
                                      offered.k == shape->k();
                             }))
      missing.push_back(
          message("cooperative matrices of ", shape->m(), "x", shape->n(), "x", shape->k()));
  return missing;
}

} // namespace

Names requiredFeatures(const fb::Plan &plan) {
  Names features;
  if (plan.requirements())
    for (const flatbuffers::String *feature : list(plan.requirements()->features()))
      features.insert(feature->str());
  for (const fb::Kernel *kernel : list(plan.kernels()))
    if (kernel->subgroup_size() != 0)
      features.emplace(kSubgroupSizeControl);
  return features;
}

std::vector<std::string> unmetRequirements(const fb::Plan &plan, const Device &device) {
  const PhysicalDevice &physical = device.physical();
  std::vector<std::string> missing = missingMatrixShapes(plan, physical.info());
  for (const std::string &feature : requiredFeatures(plan)) {
    if (!physical.hasFeature(feature))
      missing.push_back(message("the feature ", feature));
    else if (!device.hasEnabled(feature))
      missing.push_back(message("the feature ", feature,
                                device.belongsToApplication()
                                    ? " (enable it on your device, and say so in the context)"
                                    : " (the driver refused it)"));
  }
  for (auto [name, needed] : requiredLimits(plan, physical)) {
    std::optional<uint64_t> offered = physical.limit(name);
    if (!offered || *offered < needed)
      missing.push_back(
          message(name, " of ", needed,
                  offered ? message(" (it has ", *offered, ")") : " (unknown to this runtime)"));
  }
  for (const fb::Kernel *kernel : list(plan.kernels())) {
    if (kernel->subgroup_size() != 0 && !physical.runsSubgroupsOf(kernel->subgroup_size())) {
      missing.push_back(message("full subgroups of size ", kernel->subgroup_size()));
      break;
    }
  }
  return missing;
}

uint64_t uniformsSize(const fb::Plan &plan) {
  constexpr uint64_t kVectorSize = 16;
  return roundUp(std::max(list(plan.uniforms()).size(), 1U) * sizeof(uint32_t), kVectorSize);
}

} // namespace pumice::engine
