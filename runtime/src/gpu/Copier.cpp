#include "gpu/Copier.h"

namespace pumice::engine {
namespace {

/// Holds a row of any image that the loader accepts.
constexpr uint64_t kBatchSize = uint64_t{16} << 20;
constexpr uint64_t kSmallestStaging = uint64_t{1} << 20;
/// A multiple of every texel's size.
constexpr uint64_t kStagingAlignment = 16;
constexpr uint32_t kPoisonWord = 0xFFFFFFFF;

} // namespace

Copier::Copier(const Device &device, Submitter &submitter)
    : device_(device), submitter_(submitter), pool_(device), commands_(pool_.allocate()) {}

VkCommandBuffer Copier::commands() {
  if (!recording_) {
    pool_.reset();
    pool_.begin(commands_);
    // The application may have submitted work on its buffers without waiting for it.
    recordBarrier(device_, commands_, kAnyWork, kCopies);
    recording_ = true;
  }
  return commands_;
}

void Copier::order() {
  if (recording_)
    recordBarrier(device_, commands_, kCopies, kCopies);
}

VkCommandBuffer Copier::close() {
  discard();
  recordBarrier(device_, commands_, kCopies,
                {kAnyWork.stages | kHostReads.stages, kAnyWork.access});
  pool_.end(commands_);
  return commands_;
}

void Copier::finish() {
  if (recording_)
    submitter_.run(close());
}

void Copier::finishWithNextRun() {
  if (recording_)
    submitter_.putAhead(close());
}

void Copier::discard() {
  recording_ = false;
  staged_ = 0;
}

uint64_t Copier::reserve(uint64_t size) {
  if (!staging_ || !fitsWithin(staged_, size, staging_->size())) {
    if (staged_ > 0)
      finish();
    uint64_t current = staging_ ? staging_->size() : 0;
    uint64_t wanted = std::clamp(std::max(size, 4 * current), kSmallestStaging, kBatchSize);
    if (wanted > current)
      staging_.emplace(device_, wanted, Placement::Readback);
  }
  return std::exchange(staged_, roundUp(staged_ + size, kStagingAlignment));
}

uint64_t Copier::stage(Bytes bytes) {
  uint64_t offset = reserve(bytes.size());
  copyBytes(staging_->mapped().data() + offset, bytes);
  staging_->flush(offset, bytes.size());
  return offset;
}

void Copier::write(VkBuffer buffer, uint64_t offset, Bytes bytes) {
  for (uint64_t done = 0; done < bytes.size(); done += kBatchSize) {
    Bytes part = bytes.subspan(done, std::min(kBatchSize, bytes.size() - done));
    VkBufferCopy region{stage(part), offset + done, part.size()};
    device_.vk().CmdCopyBuffer(commands(), staging_->handle(), buffer, 1, &region);
  }
}

void Copier::read(VkBuffer buffer, uint64_t offset, MutableBytes bytes) {
  for (uint64_t done = 0; done < bytes.size(); done += kBatchSize) {
    uint64_t size = std::min(kBatchSize, bytes.size() - done);
    VkBufferCopy region{offset + done, reserve(size), size};
    device_.vk().CmdCopyBuffer(commands(), buffer, staging_->handle(), 1, &region);
    finish();
    staging_->invalidate(region.dstOffset, size);
    copyBytes(bytes.data() + done, staging_->mapped().subspan(region.dstOffset, size));
  }
}

void Copier::write(const Buffer &buffer, uint64_t offset, Bytes bytes) {
  if (buffer.mapped().empty())
    return write(buffer.handle(), offset, bytes);
  copyBytes(buffer.mapped().data() + offset, bytes);
  buffer.flush(offset, bytes.size());
}

void Copier::read(const Buffer &buffer, uint64_t offset, MutableBytes bytes) {
  // The host reads memory that it does not cache far more slowly than the device copies it.
  if (buffer.mapped().empty() || !buffer.isCachedOnHost())
    return read(buffer.handle(), offset, bytes);
  finish();
  buffer.invalidate(offset, bytes.size());
  copyBytes(bytes.data(), buffer.mapped().subspan(offset, bytes.size()));
  device_.refuseIfLost("read memory");
}

void Copier::clear(const Buffer &buffer) {
  if (!buffer.mapped().empty()) {
    fillBytes(buffer.mapped(), 0);
    buffer.flush(0, buffer.size());
    return;
  }
  device_.vk().CmdFillBuffer(commands(), buffer.handle(), 0, VK_WHOLE_SIZE, 0);
  recordBarrier(device_, commands(), kCopies, kCopies);
}

void Copier::initialize(const Image &image, Bytes texels) {
  VkImageMemoryBarrier transition{.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                  .dstAccessMask = kCopies.access,
                                  .oldLayout = VK_IMAGE_LAYOUT_UNDEFINED,
                                  .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                  .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                  .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                  .image = image.handle(),
                                  .subresourceRange = kWholeImage};
  device_.vk().CmdPipelineBarrier(commands(), kCopies.stages, kCopies.stages, 0, 0, nullptr, 0,
                                  nullptr, 1, &transition);

  const fb::Image &shape = image.description();
  uint64_t rowSize = shape.width() * texelSize(shape.format());
  uint64_t rowCount = texels.size() / rowSize;
  for (uint64_t row = 0; row < rowCount;) {
    // Whole slices where they fit in a batch, else rows of one slice.
    uint64_t y = row % shape.height();
    uint64_t room = std::min(kBatchSize / rowSize, rowCount - row);
    uint64_t height = std::min(room, shape.height() - y);
    uint64_t depth = height == shape.height() ? room / height : 1;
    VkBufferImageCopy region{
        .bufferOffset = stage(texels.subspan(row * rowSize, height * depth * rowSize)),
        .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
        .imageOffset = {0, static_cast<int32_t>(y), static_cast<int32_t>(row / shape.height())},
        .imageExtent = {shape.width(), static_cast<uint32_t>(height),
                        static_cast<uint32_t>(depth)}};
    device_.vk().CmdCopyBufferToImage(commands(), staging_->handle(), image.handle(),
                                      VK_IMAGE_LAYOUT_GENERAL, 1, &region);
    row += height * depth;
  }
}

void Copier::poison(const Buffer &buffer) {
  if (buffer.mapped().empty()) {
    device_.vk().CmdFillBuffer(commands(), buffer.handle(), 0, VK_WHOLE_SIZE, kPoisonWord);
  } else {
    fillBytes(buffer.mapped(), kPoisonByte);
    buffer.flush(0, buffer.size());
  }
}

void Copier::poison(const Image &image) {
  // An integer that does not fit the format is undefined. The float formats get a NaN.
  uint32_t word = kPoisonWord;
  if (image.description().format() == fb::ImageFormat::Rgba16Uint)
    word = UINT16_MAX;
  else if (image.description().format() == fb::ImageFormat::Rgba8Uint)
    word = UINT8_MAX;
  VkClearColorValue color{.uint32 = {word, word, word, word}};
  device_.vk().CmdClearColorImage(commands(), image.handle(), VK_IMAGE_LAYOUT_GENERAL, &color, 1,
                                  &kWholeImage);
}

} // namespace pumice::engine
