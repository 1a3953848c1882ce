#include "gpu/Repacker.h"

namespace pumice::engine {
namespace {

constexpr auto kRepack = std::to_array<uint32_t>(
#include "repack.spirv"
);
constexpr uint64_t kBytesForEachWorkgroup = 64 * sizeof(uint32_t);

struct RepackLaunch {
  Arrangement from;
  Arrangement to;
  uint32_t rowCount;
};

} // namespace

Arrangement Arrangement::of(const PictureView &view) {
  TexelFormat texel = view.picture->texel();
  // 1 as a byte, a half and a float.
  constexpr std::array<uint32_t, 3> kOpaque = {0xFF, 0x3C00, 0x3F800000};
  return {.elementSize = texel.elementSize,
          .used = view.channels,
          .pitch = texel.channels,
          .planeSize = view.channelsFirst ? static_cast<uint32_t>(view.picture->texelCount()) : 0,
          .isBgr = texel.isBgr ? 1U : 0U,
          .alpha = kOpaque[texel.elementSize / 2]};
}

Repacker::Repacker(const Device &device)
    : device_(device),
      kernel_(device, {"repack", kRepack}, sizeof(RepackLaunch) / sizeof(uint32_t)) {}

uint64_t Repacker::capacityOn(const Device &device) {
  constexpr uint64_t kLargest = uint64_t{1} << 30;
  return std::min<uint64_t>(device.limits().maxStorageBufferRange, kLargest) / kBindingAlignment *
         kBindingAlignment;
}

bool Repacker::holds(uint64_t fromSize, uint64_t toSize) const {
  return buffers_[0] && buffers_[1] && fromSize <= from()->size() && toSize <= to().size();
}

void Repacker::grow(uint64_t fromSize, uint64_t toSize) {
  for (uint32_t side = 0; side < buffers_.size(); ++side) {
    uint64_t needed = side == 0 ? fromSize : toSize;
    uint64_t current = buffers_[side] ? buffers_[side]->size() : 0;
    if (needed <= current)
      continue;
    // Headroom, for sizes that creep up.
    uint64_t size = std::clamp(current + (current / 2), needed, capacityOn(device_));
    buffers_[side] = std::make_shared<Buffer>(device_, size, Placement::Device);
    kernel_.bind(side, buffers_[side]);
  }
}

void Repacker::record(VkCommandBuffer commands, Arrangement from, Arrangement to,
                      uint64_t rowCount) const {
  uint64_t size = roundUp(rowCount * to.pitch * to.elementSize, kBytesForEachWorkgroup);
  auto workgroups = static_cast<uint32_t>(std::min<uint64_t>(
      size / kBytesForEachWorkgroup, device_.limits().maxComputeWorkGroupCount[0]));
  RepackLaunch launch{from, to, static_cast<uint32_t>(rowCount)};
  recordBarrier(device_, commands, kCopiesAndKernels, kKernels);
  kernel_.record(commands, bytesOf(launch), workgroups);
  recordBarrier(device_, commands, kKernels, kCopies);
}

} // namespace pumice::engine
