#include "support/HostCopier.h"

#include <algorithm>
#include <array>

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

/// A call of memcpy would take longer than a short row. So each is written as `Words` words, of
/// which the next row overwrites what is too much.
template <size_t Words> void copyShortRows(RowCopy rows, uint64_t first, uint64_t end) {
  std::array<uint64_t, Words> mask{}, words;
  std::memset(mask.data(), 0xff, rows.rowBytes);
  uint64_t overrun = (sizeof words - 1) / rows.rowBytes, row = first;
  for (; row + overrun < end; ++row) {
    std::memcpy(words.data(), rows.source + (row * rows.sourcePitch), sizeof words);
    for (size_t word = 0; word < Words; ++word)
      words[word] &= mask[word];
    std::memcpy(rows.destination + (row * rows.destinationPitch), words.data(), sizeof words);
  }
  copyRange(rows, row * rows.rowBytes, end * rows.rowBytes);
}

void copyPart(const RowCopy &rows, uint64_t begin, uint64_t end) {
  uint64_t first = begin / rows.rowBytes, last = end / rows.rowBytes;
  if (rows.destinationPitch <= 8)
    copyShortRows<1>(rows, first, last);
  else if (rows.destinationPitch <= 16)
    copyShortRows<2>(rows, first, last);
  else if (rows.destinationPitch <= 32)
    copyShortRows<4>(rows, first, last);
  else
    copyRange(rows, begin, end);
}

} // namespace

void HostCopier::copy(const RowCopy &rows) {
  uint64_t size = rows.rowBytes * rows.rowCount;
  helpers_.forEachTask(static_cast<int64_t>((size + kCopyPartSize - 1) / kCopyPartSize),
                       size < kSmallestSharedCopy ? 1 : 1 + helperCount_,
                       [&](int64_t part, size_t) {
                         uint64_t begin = part * kCopyPartSize;
                         copyPart(rows, begin, std::min(begin + kCopyPartSize, size));
                       });
}

} // namespace pumice::engine
