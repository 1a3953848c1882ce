#include "support/HostCopier.h"

#include <algorithm>

namespace pumice::engine {
namespace {

/// A smaller copy is over about when a sleeping thread has woken.
constexpr uint64_t kSmallestSharedCopy = uint64_t{1} << 20;
constexpr uint64_t kCopyPartSize = uint64_t{64} << 10;

/// `begin` and `end` count the bytes of the rows, without their gaps.
void copyRange(const RowCopy &rows, uint64_t begin, uint64_t end) {
  uint64_t gap = rows.destinationPitch - rows.rowBytes;
  for (uint64_t row = begin / rows.rowBytes, start = begin % rows.rowBytes; begin < end;
       ++row, start = 0) {
    uint64_t count = std::min(rows.rowBytes - start, end - begin);
    std::byte *destination = rows.destination + (row * rows.destinationPitch) + start;
    std::memcpy(destination, rows.source + (row * rows.sourcePitch) + start, count);
    if (gap > 0 && start + count == rows.rowBytes)
      std::memset(destination + count, 0, gap);
    begin += count;
  }
}

} // namespace

HostCopier::~HostCopier() {
  {
    std::scoped_lock lock(mutex_);
    isEnding_ = true;
  }
  offered_.notify_all();
  for (std::thread &helper : helpers_)
    helper.join();
}

void HostCopier::copy(const RowCopy &rows) {
  uint64_t size = rows.rowBytes * rows.rowCount;
  if (size < kSmallestSharedCopy || helperCount_ == 0) {
    if (size > 0)
      copyRange(rows, 0, size);
    return;
  }
  try {
    while (helpers_.size() < helperCount_)
      helpers_.emplace_back([this] { help(); });
  } catch (const std::system_error &) {
    helperCount_ = static_cast<unsigned>(helpers_.size());
  }

  std::unique_lock lock(mutex_);
  nextByte_ = 0;
  offer_ = &rows;
  ++offerCount_;
  lock.unlock();
  offered_.notify_all();
  takeParts(rows);
  lock.lock();
  offer_ = nullptr;
  lock.unlock();
  // Each has at most one part left, which takes less time than being woken would.
  while (working_ > 0)
    std::this_thread::yield();
}

void HostCopier::help() {
  std::unique_lock lock(mutex_);
  for (uint64_t seen = 0;;) {
    offered_.wait(lock, [&] { return isEnding_ || (offer_ && offerCount_ != seen); });
    if (isEnding_)
      return;
    seen = offerCount_;
    const RowCopy &rows = *offer_;
    ++working_;
    lock.unlock();
    takeParts(rows);
    --working_;
    lock.lock();
  }
}

void HostCopier::takeParts(const RowCopy &rows) {
  uint64_t size = rows.rowBytes * rows.rowCount;
  for (uint64_t begin = nextByte_.fetch_add(kCopyPartSize); begin < size;
       begin = nextByte_.fetch_add(kCopyPartSize))
    copyRange(rows, begin, std::min(begin + kCopyPartSize, size));
}

} // namespace pumice::engine
