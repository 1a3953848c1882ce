#include "gpu/Descriptors.h"

#include "gpu/Requirements.h"
#include "support/Failure.h"

namespace pumice::engine {
namespace {

struct Descriptor {
  fb::BindingKind kind;
  uint32_t resource = 0;
  uint64_t offset = 0;
  uint64_t size = 0;

  auto operator<=>(const Descriptor &) const = default;
};

/// A kernel's push constant words, which complete the identity of its layout, and its descriptors.
using SetContents = std::pair<uint32_t, std::vector<Descriptor>>;

Descriptor bufferWindow(const fb::Binding &binding, const Buffer &buffer, uint64_t maxRange,
                        const Expressions &expressions, const char *name) {
  uint64_t offset = expressions.size(binding.offset(), "an offset of", name);
  uint64_t size = expressions.valueOf(binding.size()) == kRestOfBuffer
                      ? std::min(buffer.size() - std::min(offset, buffer.size()), maxRange)
                      : expressions.size(binding.size(), "a size of", name);
  if (size > maxRange)
    raise(PUMICE_ERROR_INPUT, "for these inputs ", name, " needs ", size,
          " bytes of one buffer, and the device's maxStorageBufferRange is ", maxRange,
          ". Call the model with smaller sizes.");
  // Vulkan has no empty window, and the kernel touches nothing in this one.
  if (size == 0)
    return {fb::BindingKind::StorageBuffer, binding.resource(), 0, sizeof(uint32_t)};
  if (offset % kBindingAlignment != 0 || !fitsWithin(offset, size, buffer.size()))
    malformed(name, " binds ", size, " bytes at ", offset, " in a buffer of ", buffer.size());
  return {fb::BindingKind::StorageBuffer, binding.resource(), offset, size};
}

SetContents contentsOf(const GpuPlan &gpu, const Resources &resources,
                       const Expressions &expressions, const fb::Dispatch &dispatch) {
  const fb::Kernel &kernel = *gpu.plan().kernels()->Get(dispatch.kernel());
  std::vector<Descriptor> descriptors;
  for (const fb::Binding *binding : list(dispatch.bindings())) {
    fb::BindingKind kind = kernel.bindings()->Get(static_cast<uint32_t>(descriptors.size()));
    if (kind == fb::BindingKind::StorageBuffer)
      descriptors.push_back(bufferWindow(*binding, *resources.buffers[binding->resource()],
                                         gpu.device().limits().maxStorageBufferRange, expressions,
                                         dispatchName(gpu.plan(), dispatch)));
    else if (kind == fb::BindingKind::Uniforms)
      descriptors.push_back({.kind = kind, .size = uniformsSize(gpu.plan())});
    else
      descriptors.push_back({kind, binding->resource()});
  }
  return {kernel.push_constant_words(), std::move(descriptors)};
}

Owned<VkDescriptorPool> createPool(const Device &device,
                                   const std::map<SetContents, VkDescriptorSet> &sets) {
  std::vector<VkDescriptorPoolSize> sizes;
  for (fb::BindingKind kind : fb::EnumValuesBindingKind())
    sizes.push_back({descriptorType(kind), 1});
  for (const auto &[contents, set] : sets)
    for (const Descriptor &descriptor : contents.second)
      ++sizes[static_cast<size_t>(descriptor.kind)].descriptorCount;
  return device.create(device.vk().CreateDescriptorPool, device.vk().DestroyDescriptorPool,
                       {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                        .maxSets = static_cast<uint32_t>(std::max<size_t>(sets.size(), 1)),
                        .poolSizeCount = static_cast<uint32_t>(sizes.size()),
                        .pPoolSizes = sizes.data()},
                       "create a descriptor pool");
}

VkDescriptorSet createSet(const Device &device, VkDescriptorPool pool, const Layout &layout,
                          const Resources &resources, std::span<const Descriptor> descriptors) {
  VkDescriptorSet set = layout.allocateSet(device, pool);
  for (uint32_t index = 0; index < descriptors.size(); ++index) {
    const Descriptor &descriptor = descriptors[index];
    VkDescriptorBufferInfo buffer{VK_NULL_HANDLE, descriptor.offset, descriptor.size};
    VkDescriptorImageInfo image{.imageLayout = VK_IMAGE_LAYOUT_GENERAL};
    if (descriptor.kind == fb::BindingKind::StorageBuffer)
      buffer.buffer = resources.buffers[descriptor.resource]->handle();
    else if (descriptor.kind == fb::BindingKind::Uniforms)
      buffer.buffer = resources.parameters->handle();
    else
      image.imageView = resources.images[descriptor.resource]->view();
    VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                               .dstSet = set,
                               .dstBinding = index,
                               .descriptorCount = 1,
                               .descriptorType = descriptorType(descriptor.kind),
                               .pImageInfo = &image,
                               .pBufferInfo = &buffer};
    device.vk().UpdateDescriptorSets(device.handle(), 1, &write, 0, nullptr);
  }
  return set;
}

} // namespace

Descriptors::Descriptors(const GpuPlan &gpu, const Resources &resources,
                         const Expressions &expressions,
                         std::span<const fb::Dispatch *const> dispatches) {
  std::map<SetContents, VkDescriptorSet> distinct;
  std::vector<decltype(distinct)::iterator> entries;
  for (const fb::Dispatch *dispatch : dispatches)
    entries.push_back(
        distinct.try_emplace(contentsOf(gpu, resources, expressions, *dispatch)).first);

  pool_ = createPool(gpu.device(), distinct);
  for (size_t index = 0; index < dispatches.size(); ++index) {
    auto &[contents, set] = *entries[index];
    if (!set)
      set =
          createSet(gpu.device(), pool_.get(), *gpu.pipelines()[dispatches[index]->kernel()].layout,
                    resources, contents.second);
    sets_.push_back(set);
  }
}

} // namespace pumice::engine
