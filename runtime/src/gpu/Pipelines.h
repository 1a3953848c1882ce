#pragma once

#include "gpu/Device.h"

#include <map>

namespace pumice::engine {

VkDescriptorType descriptorType(fb::BindingKind kind);

/// Kernels with equal bindings and push constants share one.
struct Layout {
  Owned<VkDescriptorSetLayout> set;
  Owned<VkPipelineLayout> pipeline;
};

struct Pipeline {
  const Layout *layout = nullptr;
  Owned<VkPipeline> handle;
};

/// A pipeline for each of a program's kernels, compiled in parallel.
class Pipelines {
public:
  /// `cachePath` may be empty.
  Pipelines(const Device &device, const fb::Plan &plan, const std::string &cachePath);

  const Pipeline &operator[](uint32_t kernel) const { return pipelines_[kernel]; }

private:
  const Layout &layoutFor(const Device &device, const fb::Kernel &kernel);

  std::map<std::pair<std::vector<fb::BindingKind>, uint32_t>, Layout> layouts_;
  std::vector<Pipeline> pipelines_;
};

} // namespace pumice::engine
