#pragma once

#include "gpu/Memory.h"
#include "gpu/Pipelines.h"

namespace pumice::engine {

/// One of the kernels in `runtime/shaders`, with one descriptor set. It has two bindings: a storage
/// buffer to read, or a picture if there is a sampler, and then a storage buffer to write.
class OwnKernel {
public:
  OwnKernel(const Device &device, const PipelineSource &source, uint32_t pushConstantWords = 0,
            VkSampler sampler = VK_NULL_HANDLE);

  /// Holds on to the buffer. No command that was recorded with another may still be submitted.
  void bind(uint32_t binding, const std::shared_ptr<const Buffer> &buffer);
  /// Each must be bound again before the next command.
  void releaseBuffers() { buffers_ = {}; }
  /// In the general layout.
  void bindPicture(VkImageView view) const;
  void record(VkCommandBuffer commands, Bytes pushConstants, uint32_t x, uint32_t y = 1) const;

private:
  const Device &device_;
  Layout layout_;
  Owned<VkPipeline> pipeline_;
  Owned<VkDescriptorPool> pool_;
  VkDescriptorSet set_;
  std::array<std::shared_ptr<const Buffer>, 2> buffers_;
};

} // namespace pumice::engine
