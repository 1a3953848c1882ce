#pragma once

#include "gpu/Device.h"
#include "support/Bytes.h"

VK_DEFINE_HANDLE(VmaAllocation)

namespace pumice::engine {

enum class Placement : uint8_t {
  Device,   ///< Device-local, and not mapped.
  Resident, ///< Device-local. Mapped on unified memory, so that it needs no staging.
  Upload,   ///< Mapped for sequential writes; device-local if any such memory is left.
  Readback, ///< Mapped; cached on the host if there is such memory.
};

class Buffer {
public:
  Buffer(const Device &device, uint64_t size, Placement placement);
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer();

  VkBuffer handle() const { return handle_; }
  uint64_t size() const { return size_; }
  /// Empty if the buffer is not mapped.
  MutableBytes mapped() const { return mapped_; }
  bool isCachedOnHost() const { return (flags_ & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0; }

  /// Call after the host writes these bytes.
  void flush(uint64_t offset, uint64_t size) const;
  /// Call before the host reads these bytes.
  void invalidate(uint64_t offset, uint64_t size) const;

private:
  bool isCoherent() const { return (flags_ & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0; }

  VmaAllocator allocator_;
  VmaAllocation allocation_ = VK_NULL_HANDLE;
  VkBuffer handle_ = VK_NULL_HANDLE;
  uint64_t size_;
  MutableBytes mapped_;
  VkMemoryPropertyFlags flags_ = 0;
};

inline constexpr VkImageSubresourceRange kWholeImage = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

/// Starts in the undefined layout.
class Image {
public:
  Image(const Device &device, const fb::Image &description);

  VkImage handle() const { return memory_.handle; }
  VkImageView view() const { return view_.get(); }
  const fb::Image &description() const { return description_; }

private:
  struct Allocation {
    explicit Allocation(VmaAllocator allocator) : allocator(allocator) {}
    Allocation(const Allocation &) = delete;
    Allocation &operator=(const Allocation &) = delete;
    ~Allocation();

    VmaAllocator allocator;
    VmaAllocation allocation = VK_NULL_HANDLE;
    VkImage handle = VK_NULL_HANDLE;
  };

  const fb::Image &description_;
  Allocation memory_;
  Owned<VkImageView> view_;
};

/// The buffers and images of a plan by their indices, and what else its dispatches read.
struct Resources {
  std::vector<std::shared_ptr<const Buffer>> buffers;
  std::vector<std::shared_ptr<const Image>> images;
  /// The uniforms, then the grids of indirect dispatches.
  std::shared_ptr<const Buffer> parameters;
};

} // namespace pumice::engine
