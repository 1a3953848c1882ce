#pragma once

#include "gpu/Device.h"

#include <map>
#include <span>

namespace pumice::engine {

VkDescriptorType descriptorType(fb::BindingKind kind);

/// Kernels with equal bindings and push constants share one.
struct Layout {
  /// `sampler` is for a binding that combines one with an image.
  Layout(const Device &device, std::span<const VkDescriptorType> types, uint32_t pushConstantWords,
         VkSampler sampler = VK_NULL_HANDLE);
  Layout(const Device &device, const fb::Kernel &kernel);

  VkDescriptorSet allocateSet(const Device &device, VkDescriptorPool pool) const;

  Owned<VkDescriptorSetLayout> set;
  Owned<VkPipelineLayout> pipeline;
};

struct PipelineSource {
  const char *name;
  std::span<const uint32_t> spirv;
  /// If not 0, the size of its full subgroups.
  uint32_t subgroupSize = 0;
  /// Specialisation constants, numbered from 0.
  std::span<const uint32_t> constants;
  VkPipelineCreateFlags flags = 0;

  static PipelineSource of(const fb::Kernel &kernel);
};

Owned<VkPipeline> compilePipeline(const Device &device, const PipelineSource &source,
                                  const Layout &layout, VkPipelineCache cache = VK_NULL_HANDLE);

struct Pipeline {
  const Layout *layout = nullptr;
  Owned<VkPipeline> handle;
};

/// A pipeline for each of a program's kernels, compiled in parallel.
class Pipelines {
public:
  /// `cachePath` may be empty.
  Pipelines(const Device &device, const fb::Plan &plan, const std::string &cachePath,
            bool areSliced);

  const Pipeline &operator[](uint32_t kernel) const { return pipelines_[kernel]; }

private:
  const Layout &layoutFor(const Device &device, const fb::Kernel &kernel);

  std::map<std::pair<std::vector<fb::BindingKind>, uint32_t>, Layout> layouts_;
  std::vector<Pipeline> pipelines_;
};

} // namespace pumice::engine
