#include "pumice/Target/Target.h"

#include <algorithm>

namespace pumice {
namespace {

/// Any kernel may bind the one that holds the sizes.
constexpr int64_t kUniformBuffers = 1;

/// Images leave room for the storage buffers that every device has.
int64_t resourcesForImages(const Target &target) {
  return std::max<int64_t>(target.maxPerStageResources - kUniformBuffers -
                               Target{}.maxPerStageDescriptorStorageBuffers,
                           0);
}

} // namespace

int64_t Target::largestBuffer() const { return std::min(maxMemoryAllocationSize, maxBufferSize); }

int64_t Target::storageImages() const {
  return std::min({maxPerStageDescriptorStorageImages, maxDescriptorSetStorageImages,
                   resourcesForImages(*this) / 2});
}

int64_t Target::sampledImages() const {
  return std::min({maxPerStageDescriptorSampledImages, maxDescriptorSetSampledImages,
                   resourcesForImages(*this) - storageImages()});
}

int64_t Target::storageBuffersBeside(int64_t images) const {
  return std::min({maxPerStageDescriptorStorageBuffers, maxDescriptorSetStorageBuffers,
                   maxPerStageResources - kUniformBuffers - images});
}

} // namespace pumice
