#include "gpu/Memory.h"

#include "gpu/Allocator.h"
#include "support/Failure.h"

namespace pumice::engine {
namespace {

/// The allocator keeps the blocks that it divides, so anything this large gets memory of its own,
/// which goes back to the driver with it. The fewest allocations that a device allows, 4,096, then
/// still cover 64 GiB.
constexpr uint64_t kDedicatedSize = uint64_t{16} << 20;

VmaAllocationCreateInfo allocationFor(Placement placement) {
  if (placement == Placement::Device)
    return {.preferredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  VkMemoryPropertyFlags preferred = placement == Placement::Readback
                                        ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                        : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  return {.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT,
          .requiredFlags = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
          .preferredFlags = preferred};
}

VkFormat vulkanFormat(fb::ImageFormat format) {
  // Every device can sample these and store to them.
  constexpr std::array kFormats = {VK_FORMAT_R32G32B32A32_SFLOAT, VK_FORMAT_R16G16B16A16_SFLOAT,
                                   VK_FORMAT_R32G32B32A32_UINT, VK_FORMAT_R16G16B16A16_UINT,
                                   VK_FORMAT_R8G8B8A8_UINT};
  return kFormats[static_cast<size_t>(format)];
}

} // namespace

Buffer::Buffer(const Device &device, uint64_t size, Placement placement)
    : allocator_(device.allocator()), size_(roundUp(std::max<uint64_t>(size, 1), 16)) {
  if (placement == Placement::Resident && !device.physical().hasUnifiedMemory())
    placement = Placement::Device;
  VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .size = size_,
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (placement == Placement::Upload)
    info.usage |= VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT;
  VmaAllocationCreateInfo wanted = allocationFor(placement);
  if (size_ >= kDedicatedSize)
    wanted.flags |= VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT;
  VmaAllocationInfo got{};
  if (VkResult result = vmaCreateBufferWithAlignment(allocator_, &info, &wanted, kBindingAlignment,
                                                     &handle_, &allocation_, &got);
      result < VK_SUCCESS)
    raiseVulkan(result, message("allocate a buffer of ", size_, " bytes").c_str());
  vmaGetAllocationMemoryProperties(allocator_, allocation_, &flags_);
  if (placement != Placement::Device)
    mapped_ = {static_cast<std::byte *>(got.pMappedData), static_cast<size_t>(size_)};
}

Buffer::~Buffer() { vmaDestroyBuffer(allocator_, handle_, allocation_); }

void Buffer::flush(uint64_t offset, uint64_t size) const {
  if (!isCoherent())
    checkVulkan(vmaFlushAllocation(allocator_, allocation_, offset, size), "flush memory");
}

void Buffer::invalidate(uint64_t offset, uint64_t size) const {
  if (!isCoherent())
    checkVulkan(vmaInvalidateAllocation(allocator_, allocation_, offset, size), "read memory");
}

Image::Image(const Device &device, const fb::Image &description)
    : description_(description), memory_(device.allocator()) {
  bool flat = description.depth() == 0;
  VkImageCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
      .imageType = flat ? VK_IMAGE_TYPE_2D : VK_IMAGE_TYPE_3D,
      .format = vulkanFormat(description.format()),
      .extent = {description.width(), description.height(), std::max(description.depth(), 1U)},
      .mipLevels = 1,
      .arrayLayers = 1,
      .samples = VK_SAMPLE_COUNT_1_BIT,
      .tiling = VK_IMAGE_TILING_OPTIMAL,
      .usage = VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT};
  if (!isWeight(description))
    info.usage |= VK_IMAGE_USAGE_STORAGE_BIT;
  VmaAllocationCreateInfo wanted = allocationFor(Placement::Device);
  if (imageSize(description) >= kDedicatedSize)
    wanted.flags |= VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT;
  checkVulkan(vmaCreateImage(memory_.allocator, &info, &wanted, &memory_.handle,
                             &memory_.allocation, nullptr),
              message("allocate an image of ", imageSize(description), " bytes").c_str());

  VkImageViewCreateInfo view{.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                             .image = memory_.handle,
                             .viewType = flat ? VK_IMAGE_VIEW_TYPE_2D : VK_IMAGE_VIEW_TYPE_3D,
                             .format = info.format,
                             .subresourceRange = kWholeImage};
  view_ = device.create(device.vk().CreateImageView, device.vk().DestroyImageView, view,
                        "create an image view");
}

Image::Allocation::~Allocation() { vmaDestroyImage(allocator, handle, allocation); }

} // namespace pumice::engine
