#pragma once

#include "pumice/Target/Target.h"

namespace pumice {

/// The values that a whole number in a target file may take.
struct FieldRange {
  int64_t least;
  int64_t most;
};

/// Calls `visit(name, field, range)` for each of Vulkan's limits. The floors lie far below what
/// Vulkan guarantees, so that tests can describe a tiny device.
template <class SomeTarget, class Visitor> void forEachLimit(SomeTarget &target, Visitor visit) {
  constexpr int64_t kMost = UINT32_MAX;
  visit("maxImageDimension2D", target.maxImageDimension2D, FieldRange{1, kMost});
  visit("maxImageDimension3D", target.maxImageDimension3D, FieldRange{1, kMost});
  visit("maxStorageBufferRange", target.maxStorageBufferRange, FieldRange{256, kMost});
  visit("maxMemoryAllocationSize", target.maxMemoryAllocationSize, FieldRange{256, INT64_MAX});
  visit("maxBufferSize", target.maxBufferSize, FieldRange{256, INT64_MAX});
  visit("maxUniformBufferRange", target.maxUniformBufferRange, FieldRange{16, kMost});
  visit("maxPushConstantsSize", target.maxPushConstantsSize, FieldRange{4, kMost});
  visit("maxPerStageDescriptorStorageBuffers", target.maxPerStageDescriptorStorageBuffers,
        FieldRange{1, kMost});
  visit("maxPerStageDescriptorStorageImages", target.maxPerStageDescriptorStorageImages,
        FieldRange{0, kMost});
  visit("maxPerStageDescriptorSampledImages", target.maxPerStageDescriptorSampledImages,
        FieldRange{0, kMost});
  visit("maxPerStageResources", target.maxPerStageResources, FieldRange{2, kMost});
  visit("maxDescriptorSetStorageBuffers", target.maxDescriptorSetStorageBuffers,
        FieldRange{1, kMost});
  visit("maxDescriptorSetStorageImages", target.maxDescriptorSetStorageImages,
        FieldRange{0, kMost});
  visit("maxDescriptorSetSampledImages", target.maxDescriptorSetSampledImages,
        FieldRange{0, kMost});
  visit("maxComputeSharedMemorySize", target.maxComputeSharedMemorySize, FieldRange{0, kMost});
  visit("maxComputeWorkGroupInvocations", target.maxComputeWorkGroupInvocations,
        FieldRange{1, kMost});
  visit("maxComputeWorkGroupSize", target.maxComputeWorkGroupSize, FieldRange{1, kMost});
  visit("maxComputeWorkGroupCount", target.maxComputeWorkGroupCount, FieldRange{1, kMost});
  visit("maxComputeWorkgroupSubgroups", target.maxComputeWorkgroupSubgroups, FieldRange{1, kMost});
}

} // namespace pumice
