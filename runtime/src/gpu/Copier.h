#pragma once

#include "gpu/Commands.h"
#include "gpu/Memory.h"

namespace pumice::engine {

/// Equal runs of bytes in a buffer, `pitch` apart.
struct Rows {
  VkBuffer buffer = VK_NULL_HANDLE;
  uint64_t offset = 0;
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t pitch = 0;

  /// The same rows with no gaps, in another place.
  Rows packedAt(VkBuffer other, uint64_t otherOffset) const {
    return {other, otherOffset, count, bytes, bytes};
  }
};

/// Copies and fills device memory in batches, through a staging buffer of bounded size. The
/// commands of a batch are unordered, so they must not overlap. `finish` completes them.
class Copier {
public:
  Copier(const Device &device, Submitter &submitter);

  void write(VkBuffer buffer, uint64_t offset, Bytes bytes);
  /// Fills the buffer with zeros, before any later command.
  void clear(const Buffer &buffer);
  /// Moves a new image to the general layout, and gives it `texels` if there are any.
  void initialize(const Image &image, Bytes texels);
  void copy(const Rows &from, const Rows &to);
  void poison(const Buffer &buffer);
  void poison(const Image &image);
  void finish();

  /// Completes before it returns.
  void read(VkBuffer buffer, uint64_t offset, MutableBytes bytes);
  /// Drops what has not been submitted, which may name memory that is about to be freed.
  void discard();
  void releaseStaging() { staging_.reset(); }
  uint64_t stagingBytes() const { return staging_ ? staging_->size() : 0; }

private:
  VkCommandBuffer commands();
  /// Finds room in the staging buffer, finishing the batch if it is full.
  uint64_t reserve(uint64_t size);
  uint64_t stage(Bytes bytes);

  const Device &device_;
  Submitter &submitter_;
  CommandPool pool_;
  VkCommandBuffer commands_;
  bool recording_ = false;
  std::optional<Buffer> staging_;
  uint64_t staged_ = 0;
  std::vector<VkBufferCopy> regions_;
};

} // namespace pumice::engine
