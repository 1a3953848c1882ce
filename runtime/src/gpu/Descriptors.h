#pragma once

#include "gpu/GpuPlan.h"

namespace pumice::engine {

/// The descriptor sets of some dispatches at one call's sizes. Equal sets are shared.
class Descriptors {
public:
  Descriptors(const GpuPlan &gpu, const Resources &resources, const Expressions &expressions,
              std::span<const fb::Dispatch *const> dispatches);

  /// By position among the dispatches.
  VkDescriptorSet operator[](size_t dispatch) const { return sets_[dispatch]; }

private:
  Owned<VkDescriptorPool> pool_;
  std::vector<VkDescriptorSet> sets_;
};

} // namespace pumice::engine
