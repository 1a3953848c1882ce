#include "gpu/Requirements.h"

#include "program/Expressions.h"
#include "support/Bytes.h"
#include "support/Failure.h"

#include <algorithm>
#include <map>

namespace pumice::engine {
namespace {

std::map<std::string_view, uint64_t> requiredLimits(const fb::Program &program) {
  std::map<std::string_view, uint64_t> limits;
  auto need = [&](std::string_view name, uint64_t value) {
    limits[name] = std::max(limits[name], value);
  };
  if (program.requirements())
    for (const fb::Limit *limit : list(program.requirements()->limits()))
      need(text(limit->name()), limit->at_least());

  need("maxUniformBufferRange", uniformsSize(program));
  for (const fb::Image *image : list(program.images()))
    need(image->depth() == 0 ? "maxImageDimension2D" : "maxImageDimension3D",
         std::max({image->width(), image->height(), image->depth()}));
  for (const fb::Kernel *kernel : list(program.kernels())) {
    auto count = [&](fb::BindingKind kind) {
      const auto &bindings = list(kernel->bindings());
      return static_cast<uint64_t>(std::count(bindings.begin(), bindings.end(), kind));
    };
    need("maxPerStageDescriptorStorageBuffers", count(fb::BindingKind::StorageBuffer));
    need("maxPerStageDescriptorSampledImages", count(fb::BindingKind::SampledImage));
    need("maxPerStageDescriptorStorageImages", count(fb::BindingKind::StorageImage));
    need("maxPushConstantsSize", uint64_t{kernel->push_constant_words()} * sizeof(uint32_t));
  }
  Expressions constants(program);
  for (const fb::Buffer *buffer : list(program.buffers()))
    need("maxMemoryAllocationSize", static_cast<uint64_t>(std::max<int64_t>(
                                        constants.valueOf(buffer->size()).value_or(0), 0)));
  return limits;
}

std::string missingMatrixShapes(const fb::Program &program, const pumice_device_info &device) {
  std::string missing;
  if (!program.requirements())
    return missing;
  for (const fb::MatrixShape *shape : list(program.requirements()->matrix_shapes()))
    if (std::ranges::none_of(std::span(device.matrix_shapes, device.matrix_shape_count),
                             [&](const pumice_matrix_shape &offered) {
                               return offered.m == shape->m() && offered.n == shape->n() &&
                                      offered.k == shape->k();
                             }))
      missing +=
          message("\n  cooperative matrices of ", shape->m(), "x", shape->n(), "x", shape->k());
  return missing;
}

} // namespace

Names requiredFeatures(const fb::Program &program) {
  Names features;
  if (program.requirements())
    for (const flatbuffers::String *feature : list(program.requirements()->features()))
      features.insert(feature->str());
  for (const fb::Kernel *kernel : list(program.kernels()))
    if (kernel->subgroup_size() != 0)
      features.emplace(kSubgroupSizeControl);
  return features;
}

void checkRequirements(const fb::Program &program, const PhysicalDevice &device) {
  std::string missing;
  for (const std::string &feature : requiredFeatures(program))
    if (!device.hasFeature(feature))
      missing += message("\n  the feature ", feature);
  for (auto [name, needed] : requiredLimits(program)) {
    std::optional<uint64_t> offered = device.limit(name);
    if (!offered || *offered < needed)
      missing +=
          message("\n  ", name, " of ", needed,
                  offered ? message(" (it has ", *offered, ")") : " (unknown to this runtime)");
  }
  missing += missingMatrixShapes(program, device.info());
  for (const fb::Kernel *kernel : list(program.kernels())) {
    if (kernel->subgroup_size() != 0 && !device.runsSubgroupsOf(kernel->subgroup_size())) {
      missing += message("\n  full subgroups of size ", kernel->subgroup_size());
      break;
    }
  }
  if (!missing.empty())
    raise(PUMICE_ERROR_DEVICE, "the program was lowered for the target '", text(program.target()),
          "', and the Vulkan device ", device.info().name, " lacks:", missing,
          "\nLower the model for this device with --target native, or for any with --target "
          "generic.");
}

uint64_t uniformsSize(const fb::Program &program) {
  constexpr uint64_t kVectorSize = 16;
  return roundUp(std::max(list(program.uniforms()).size(), 1U) * sizeof(uint32_t), kVectorSize);
}

} // namespace pumice::engine
