#pragma once

#include "gpu/Repacker.h"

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
/// commands of a batch are unordered, so they must not overlap without an `order` between them.
/// `finish` completes them.
class Copier {
public:
  Copier(const Device &device, Submitter &submitter);

  void write(VkBuffer buffer, uint64_t offset, Bytes bytes);
  /// A mapped buffer is written in place, and at once.
  void write(const Buffer &buffer, uint64_t offset, Bytes bytes);
  void write(const PictureView &view, Bytes bytes);
  /// Fills the buffer with zeros, before any later command.
  void clear(const Buffer &buffer);
  /// Moves a new image to the general layout, and gives it `texels` if there are any.
  void initialize(const Image &image, Bytes texels);
  /// Many rows are repacked by a kernel, which also writes zeros in the gaps of `to`.
  void copy(const Rows &from, const Rows &to);
  static bool repacks(const Rows &rows);
  void copy(const PictureView &from, const Rows &to);
  void copy(const Rows &from, const PictureView &to);
  void poison(const Buffer &buffer);
  void poison(const Image &image);
  /// Puts all later commands after all earlier ones.
  void order();
  void finish();
  /// Saves a wait. The submitter's next `run` must come before any other use of the copier.
  void finishWithNextRun();

  // These complete before they return.
  void read(VkBuffer buffer, uint64_t offset, MutableBytes bytes);
  void read(const Buffer &buffer, uint64_t offset, MutableBytes bytes);
  void read(const PictureView &view, MutableBytes bytes);
  /// Drops what has not been submitted, which may name memory that is about to be freed.
  void discard();
  void releaseStaging() {
    staging_.reset();
    if (repacker_)
      repacker_->release();
  }
  uint64_t stagingBytes() const {
    return (staging_ ? staging_->size() : 0) + (repacker_ ? repacker_->bytes() : 0);
  }

private:
  VkCommandBuffer commands();
  /// Ends the batch, which is then ready to submit.
  VkCommandBuffer close();
  /// Finds room in the staging buffer, finishing the batch if it is full.
  uint64_t reserve(uint64_t size);
  uint64_t stage(Bytes bytes);
  /// With room for both sides, and after all that the batch has done with them.
  Repacker &repacker(uint64_t fromSize, uint64_t toSize);
  void copyBetween(VkBuffer from, uint64_t fromOffset, VkBuffer to, uint64_t toOffset,
                   uint64_t size);
  /// Leaves the rows at the start of the buffer that it gives.
  const Buffer &unpack(const PictureView &view, const Rows &rows);
  /// `fill` puts the rows at the start of the buffer that it is given.
  void pack(const Rows &rows, const PictureView &view, const std::function<void(VkBuffer)> &fill);

  const Device &device_;
  Submitter &submitter_;
  CommandPool pool_;
  VkCommandBuffer commands_;
  bool recording_ = false;
  std::optional<Buffer> staging_;
  uint64_t staged_ = 0;
  std::unique_ptr<Repacker> repacker_;
};

} // namespace pumice::engine
