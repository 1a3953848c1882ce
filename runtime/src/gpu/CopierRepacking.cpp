// The copies that rearrange a tensor on the way. Their commands do not grow in number with its
// size.
#include "gpu/Copier.h"

namespace pumice::engine {
namespace {

/// Up to this many, a command for each row costs less than a dispatch.
constexpr uint64_t kMostRowsCopiedSingly = 4;
/// Every device can bind this much.
constexpr uint64_t kMostRepackedAtOnce = uint64_t{128} << 20;

Arrangement arrangementOf(const Rows &rows, uint32_t elementSize) {
  if (rows.bytes % elementSize != 0 || rows.pitch % elementSize != 0)
    malformed("a row holds a part of an element");
  return {elementSize, static_cast<uint32_t>(rows.bytes / elementSize),
          static_cast<uint32_t>(rows.pitch / elementSize)};
}

uint64_t sizeOfTexels(const Picture &picture) {
  return picture.texelCount() * picture.texel().channels * picture.texel().elementSize;
}

Rows denseRowsOf(const PictureView &view) {
  return {VK_NULL_HANDLE, 0, 1, view.tensorSize(), view.tensorSize()};
}

} // namespace

Repacker &Copier::repacker(uint64_t fromSize, uint64_t toSize) {
  if (uint64_t size = std::max(fromSize, toSize); size > Repacker::capacityOn(device_))
    raise(PUMICE_ERROR_INPUT, "an image or its tensor takes ", size,
          " bytes, and this device repacks at most ", Repacker::capacityOn(device_),
          ". Use a smaller image, or pass a tensor in a buffer.");
  if (!repacker_)
    repacker_ = std::make_unique<Repacker>(device_);
  if (!repacker_->holds(fromSize, toSize)) {
    finish();
    repacker_->grow(fromSize, toSize);
  }
  recordBarrier(device_, commands(), kCopiesAndKernels, kCopiesAndKernels);
  return *repacker_;
}

void Copier::copyBetween(VkBuffer from, uint64_t fromOffset, VkBuffer to, uint64_t toOffset,
                         uint64_t size) {
  VkBufferCopy region{fromOffset, toOffset, size};
  device_.vk().CmdCopyBuffer(commands(), from, to, 1, &region);
}

bool Copier::repacks(const Rows &rows) {
  return rows.count > kMostRowsCopiedSingly && rows.pitch <= kMostRepackedAtOnce;
}

void Copier::copy(const Rows &from, const Rows &to) {
  if (!repacks(from) || !repacks(to)) {
    for (uint64_t row = 0; row < from.count; ++row)
      copyBetween(from.buffer, from.offset + (row * from.pitch), to.buffer,
                  to.offset + (row * to.pitch), from.bytes);
    return;
  }
  uint32_t unit =
      (from.bytes | from.pitch | to.pitch) % sizeof(uint32_t) == 0 ? sizeof(uint32_t) : 1;
  uint64_t most = kMostRepackedAtOnce / std::max(from.pitch, to.pitch);
  for (uint64_t row = 0; row < from.count; row += most) {
    uint64_t count = std::min(most, from.count - row);
    Repacker &between = repacker(count * from.pitch, count * to.pitch);
    copyBetween(from.buffer, from.offset + (row * from.pitch), between.from()->handle(), 0,
                count * from.pitch);
    between.record(commands(), arrangementOf(from, unit), arrangementOf(to, unit), count);
    copyBetween(between.to().handle(), 0, to.buffer, to.offset + (row * to.pitch),
                count * to.pitch);
  }
}

const Buffer &Copier::unpack(const PictureView &view, const Rows &rows) {
  Repacker &between = repacker(sizeOfTexels(*view.picture), rows.count * rows.pitch);
  view.picture->recordRead(commands(), between.from());
  between.record(commands(), Arrangement::of(view), arrangementOf(rows, view.elementSize),
                 rows.count);
  return between.to();
}

void Copier::copy(const PictureView &from, const Rows &to) {
  copyBetween(unpack(from, to).handle(), 0, to.buffer, to.offset, to.count * to.pitch);
}

void Copier::read(const PictureView &view, MutableBytes bytes) {
  read(unpack(view, denseRowsOf(view)).handle(), 0, bytes);
}

void Copier::pack(const Rows &rows, const PictureView &view,
                  const std::function<void(VkBuffer)> &fill) {
  Repacker &between = repacker(rows.count * rows.pitch, sizeOfTexels(*view.picture));
  fill(between.from()->handle());
  between.record(commands(), arrangementOf(rows, view.elementSize), Arrangement::of(view),
                 view.picture->texelCount());
  view.picture->recordWrite(commands(), between.to());
}

void Copier::copy(const Rows &from, const PictureView &to) {
  pack(from, to, [&](VkBuffer start) {
    copyBetween(from.buffer, from.offset, start, 0, from.count * from.pitch);
  });
}

void Copier::write(const PictureView &view, Bytes bytes) {
  pack(denseRowsOf(view), view, [&](VkBuffer start) { write(start, 0, bytes); });
}

} // namespace pumice::engine
