#include "gpu/OwnKernel.h"

namespace pumice::engine {
namespace {

constexpr VkDescriptorType kStorageBuffer = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
constexpr VkDescriptorType kSampledPicture = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;

/// A picture with several planes takes a descriptor for each.
constexpr std::array<VkDescriptorPoolSize, 2> kOwnPoolSizes = {
    {{kStorageBuffer, 2}, {kSampledPicture, 8}}};

} // namespace

OwnKernel::OwnKernel(const Device &device, const PipelineSource &source, uint32_t pushConstantWords,
                     VkSampler sampler)
    : device_(device),
      layout_(device, std::array{sampler ? kSampledPicture : kStorageBuffer, kStorageBuffer},
              pushConstantWords, sampler),
      pipeline_(compilePipeline(device, source, layout_)),
      pool_(device.create(device.vk().CreateDescriptorPool, device.vk().DestroyDescriptorPool,
                          {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                           .maxSets = 1,
                           .poolSizeCount = kOwnPoolSizes.size(),
                           .pPoolSizes = kOwnPoolSizes.data()},
                          "create a descriptor pool")),
      set_(layout_.allocateSet(device, pool_.get())) {}

void OwnKernel::bind(uint32_t binding, const std::shared_ptr<const Buffer> &buffer) {
  if (std::exchange(buffers_[binding], buffer) == buffer)
    return;
  VkDescriptorBufferInfo whole{buffer->handle(), 0, VK_WHOLE_SIZE};
  VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                             .dstSet = set_,
                             .dstBinding = binding,
                             .descriptorCount = 1,
                             .descriptorType = kStorageBuffer,
                             .pBufferInfo = &whole};
  device_.vk().UpdateDescriptorSets(device_.handle(), 1, &write, 0, nullptr);
}

void OwnKernel::bindPicture(VkImageView view) const {
  VkDescriptorImageInfo image{.imageView = view, .imageLayout = VK_IMAGE_LAYOUT_GENERAL};
  VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                             .dstSet = set_,
                             .descriptorCount = 1,
                             .descriptorType = kSampledPicture,
                             .pImageInfo = &image};
  device_.vk().UpdateDescriptorSets(device_.handle(), 1, &write, 0, nullptr);
}

void OwnKernel::record(VkCommandBuffer commands, Bytes pushConstants, uint32_t x,
                       uint32_t y) const {
  const DeviceFunctions &vk = device_.vk();
  vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_.get());
  vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout_.pipeline.get(), 0, 1,
                           &set_, 0, nullptr);
  if (!pushConstants.empty())
    vk.CmdPushConstants(commands, layout_.pipeline.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                        static_cast<uint32_t>(pushConstants.size()), pushConstants.data());
  vk.CmdDispatch(commands, x, y, 1);
}

} // namespace pumice::engine
