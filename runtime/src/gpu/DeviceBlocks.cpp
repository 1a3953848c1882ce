#include "gpu/DeviceBlocks.h"

namespace pumice::engine {
namespace {

/// A loop with no kernel would otherwise record all its rounds before it submits any.
constexpr uint64_t kMostCopiesInBatch = 1024;

} // namespace

Rows DeviceBlocks::take(uint32_t block, uint64_t size, bool keep) {
  std::unique_ptr<Buffer> &buffer = blocks_[block];
  if (!buffer || buffer->size() < size) {
    // Headroom, for sizes that creep up.
    uint64_t roomy = buffer ? buffer->size() + (buffer->size() / 2) : 0;
    if (buffer) {
      copier_.finish();
      lastUses_.erase(buffer->handle());
      buffer.reset();
    }
    auto grown = std::make_unique<Buffer>(device_, roomy > size && canHold(roomy) ? roomy : size,
                                          Placement::Device);
    // First, since a block that is missing here would get no barriers.
    lastUses_[grown->handle()] = {};
    buffer = std::move(grown);
  }
  if (poison_ && !keep) {
    prepareCopy(VK_NULL_HANDLE, buffer->handle());
    copier_.poison(*buffer);
  }
  return {buffer->handle(), 0, 1, size, size};
}

void DeviceBlocks::prepareCopy(VkBuffer from, VkBuffer to) {
  if (++copies_ % kMostCopiesInBatch == 0)
    copier_.finish();
  LastUse other;
  auto lastUseOf = [&](VkBuffer buffer) -> LastUse & {
    auto found = lastUses_.find(buffer);
    return found == lastUses_.end() ? other : found->second;
  };
  LastUse &source = lastUseOf(from), &destination = lastUseOf(to);
  if (std::max({source.written, destination.written, destination.read}) == barriers_) {
    copier_.order();
    ++barriers_;
  }
  source.read = destination.written = barriers_;
}

uint64_t DeviceBlocks::bytes() const {
  uint64_t bytes = 0;
  for (const std::unique_ptr<Buffer> &buffer : blocks_)
    bytes += buffer ? buffer->size() : 0;
  return bytes;
}

void DeviceBlocks::trim() {
  for (std::unique_ptr<Buffer> &buffer : blocks_)
    buffer.reset();
  lastUses_.clear();
}

} // namespace pumice::engine
