#pragma once

#include "gpu/OwnKernel.h"
#include "gpu/Picture.h"

namespace pumice::engine {

/// One side of a repacking, as `repack.comp` reads it: rows of `used` elements, `pitch` elements
/// apart. A picture has a row for each texel.
struct Arrangement {
  uint32_t elementSize;
  uint32_t used;
  uint32_t pitch;
  /// If not 0, the tensor has a plane of this many elements for each column.
  uint32_t planeSize = 0;
  uint32_t isBgr = 0;
  /// What a fourth column that is not used receives. The others receive zeros.
  uint32_t alpha = 0;

  static Arrangement of(const PictureView &view);
};

/// Rearranges a tensor with one dispatch, from one buffer of its own to another. Copies fill the
/// one and empty the other, so an application's memory needs no storage usage and no alignment.
class Repacker {
public:
  explicit Repacker(const Device &device);

  /// The most bytes on either side.
  static uint64_t capacityOn(const Device &device);
  bool holds(uint64_t fromSize, uint64_t toSize) const;
  uint64_t bytes() const {
    return (buffers_[0] ? from()->size() : 0) + (buffers_[1] ? to().size() : 0);
  }
  /// No recorded command may still use the buffers.
  void grow(uint64_t fromSize, uint64_t toSize);
  /// Frees them. It keeps the kernel, which is slow to compile.
  void release() {
    buffers_ = {};
    kernel_.releaseBuffers();
  }
  const std::shared_ptr<const Buffer> &from() const { return buffers_[0]; }
  const Buffer &to() const { return *buffers_[1]; }

  /// Writes `rowCount` rows, after all earlier copies and kernels and before all later copies.
  void record(VkCommandBuffer commands, Arrangement from, Arrangement to, uint64_t rowCount) const;

private:
  const Device &device_;
  OwnKernel kernel_;
  std::array<std::shared_ptr<const Buffer>, 2> buffers_;
};

} // namespace pumice::engine
