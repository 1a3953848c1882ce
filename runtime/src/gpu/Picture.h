// An application's image, seen as a tensor.
#pragma once

#include "gpu/Commands.h"
#include "gpu/Memory.h"

namespace pumice::engine {

struct TexelFormat {
  /// 1 for a byte that stands for 0 to 1, 2 for a half, 4 for a float.
  uint32_t elementSize;
  uint32_t channels;
  bool isBgr = false;
};

/// Nothing for a format that cannot be copied to or from a tensor.
std::optional<TexelFormat> texelFormatOf(VkFormat format);

/// A 2-D image that the runtime does not own.
class Picture {
public:
  /// `layout` is where it is found and left. A `foreign` one belongs to no queue between uses.
  Picture(const Device &device, VkImage image, VkImageLayout layout, VkExtent2D extent,
          TexelFormat texel, bool foreign = false)
      : device_(device), image_(image), layout_(layout), extent_(extent), texel_(texel),
        foreign_(foreign) {}
  Picture(const Picture &) = delete;
  Picture &operator=(const Picture &) = delete;
  virtual ~Picture() = default;

  VkExtent2D extent() const { return extent_; }
  TexelFormat texel() const { return texel_; }
  uint64_t texelCount() const { return uint64_t{extent_.width} * extent_.height; }

  // The texels are tightly packed at the start of the buffer.
  virtual void recordRead(VkCommandBuffer commands, const std::shared_ptr<const Buffer> &texels);
  void recordWrite(VkCommandBuffer commands, const Buffer &texels) const;

protected:
  /// Takes the image for work in `scope`, in the layout `used`.
  void acquire(VkCommandBuffer commands, Scope scope, VkImageLayout used, bool discards) const;
  void release(VkCommandBuffer commands, Scope scope, VkImageLayout used) const;

private:
  VkBufferImageCopy wholeImage() const;

  const Device &device_;
  VkImage image_;
  VkImageLayout layout_;
  VkExtent2D extent_;
  TexelFormat texel_;
  bool foreign_;
};

/// How the elements of a tensor lie in a picture. Null `picture` means that they do not.
struct PictureView {
  std::shared_ptr<Picture> picture;
  bool channelsFirst = false;
  uint32_t channels = 0;
  uint32_t elementSize = 0;

  uint64_t tensorSize() const { return picture->texelCount() * channels * elementSize; }
};

} // namespace pumice::engine
