#include "gpu/Picture.h"

namespace pumice::engine {

std::optional<TexelFormat> texelFormatOf(VkFormat format) {
  switch (format) {
  case VK_FORMAT_R8_UNORM:
  case VK_FORMAT_R8_UINT:
    return TexelFormat{1, 1};
  case VK_FORMAT_R8G8_UNORM:
  case VK_FORMAT_R8G8_UINT:
    return TexelFormat{1, 2};
  case VK_FORMAT_R8G8B8A8_UNORM:
  case VK_FORMAT_R8G8B8A8_SRGB:
  case VK_FORMAT_R8G8B8A8_UINT:
    return TexelFormat{1, 4};
  case VK_FORMAT_B8G8R8A8_UNORM:
  case VK_FORMAT_B8G8R8A8_SRGB:
    return TexelFormat{1, 4, true};
  case VK_FORMAT_R16_SFLOAT:
    return TexelFormat{2, 1};
  case VK_FORMAT_R16G16_SFLOAT:
    return TexelFormat{2, 2};
  case VK_FORMAT_R16G16B16A16_SFLOAT:
    return TexelFormat{2, 4};
  case VK_FORMAT_R32_SFLOAT:
    return TexelFormat{4, 1};
  case VK_FORMAT_R32G32_SFLOAT:
    return TexelFormat{4, 2};
  case VK_FORMAT_R32G32B32A32_SFLOAT:
    return TexelFormat{4, 4};
  default:
    return std::nullopt;
  }
}

void Picture::acquire(VkCommandBuffer commands, Scope scope, VkImageLayout used,
                      bool discards) const {
  VkImageMemoryBarrier barrier{
      .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
      .srcAccessMask = kAnyWork.access,
      .dstAccessMask = scope.access,
      .oldLayout = discards ? VK_IMAGE_LAYOUT_UNDEFINED : layout_,
      .newLayout = used,
      .srcQueueFamilyIndex = foreign_ ? VK_QUEUE_FAMILY_FOREIGN_EXT : VK_QUEUE_FAMILY_IGNORED,
      .dstQueueFamilyIndex = foreign_ ? device_.queueFamily() : VK_QUEUE_FAMILY_IGNORED,
      .image = image_,
      .subresourceRange = kWholeImage};
  device_.vk().CmdPipelineBarrier(commands, kAnyWork.stages, scope.stages, 0, 0, nullptr, 0,
                                  nullptr, 1, &barrier);
}

void Picture::release(VkCommandBuffer commands, Scope scope, VkImageLayout used) const {
  VkImageMemoryBarrier barrier{
      .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
      .srcAccessMask = scope.access,
      .dstAccessMask = kAnyWork.access,
      .oldLayout = used,
      .newLayout = layout_,
      .srcQueueFamilyIndex = foreign_ ? device_.queueFamily() : VK_QUEUE_FAMILY_IGNORED,
      .dstQueueFamilyIndex = foreign_ ? VK_QUEUE_FAMILY_FOREIGN_EXT : VK_QUEUE_FAMILY_IGNORED,
      .image = image_,
      .subresourceRange = kWholeImage};
  device_.vk().CmdPipelineBarrier(commands, scope.stages, kAnyWork.stages, 0, 0, nullptr, 0,
                                  nullptr, 1, &barrier);
}

VkBufferImageCopy Picture::wholeImage() const {
  return {.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
          .imageExtent = {extent_.width, extent_.height, 1}};
}

void Picture::recordRead(VkCommandBuffer commands, const std::shared_ptr<const Buffer> &texels) {
  VkImageLayout used =
      layout_ == VK_IMAGE_LAYOUT_GENERAL ? layout_ : VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
  VkBufferImageCopy region = wholeImage();
  acquire(commands, kCopies, used, /*discards=*/false);
  device_.vk().CmdCopyImageToBuffer(commands, image_, used, texels->handle(), 1, &region);
  release(commands, kCopies, used);
}

void Picture::recordWrite(VkCommandBuffer commands, const Buffer &texels) const {
  VkImageLayout used =
      layout_ == VK_IMAGE_LAYOUT_GENERAL ? layout_ : VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;
  VkBufferImageCopy region = wholeImage();
  acquire(commands, kCopies, used, /*discards=*/true);
  device_.vk().CmdCopyBufferToImage(commands, texels.handle(), image_, used, 1, &region);
  release(commands, kCopies, used);
}

} // namespace pumice::engine
