#pragma once

#include "support/Bytes.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace pumice::engine {

/// Equal runs of bytes, from one pitch to another. Gaps in the destination become zeros.
struct RowCopy {
  std::byte *destination;
  uint64_t destinationPitch;
  const std::byte *source;
  uint64_t sourcePitch;
  uint64_t rowBytes;
  uint64_t rowCount;
};

/// Shares large copies among threads: one core alone moves a fraction of what the bus to a discrete
/// GPU carries. The threads start at the first such copy.
class HostCopier {
public:
  explicit HostCopier(unsigned helperCount) : helperCount_(helperCount) {}
  HostCopier(const HostCopier &) = delete;
  HostCopier &operator=(const HostCopier &) = delete;
  ~HostCopier();

  void copy(const RowCopy &rows);

private:
  void help();
  /// Copies parts until none is left, so that nobody waits for a helper that is slow to wake.
  void takeParts(const RowCopy &rows);

  unsigned helperCount_;
  std::vector<std::thread> helpers_;
  std::atomic<uint64_t> nextByte_ = 0;
  /// The helpers that are in `takeParts`.
  std::atomic<unsigned> working_ = 0;

  std::mutex mutex_;
  std::condition_variable offered_;
  const RowCopy *offer_ = nullptr;
  uint64_t offerCount_ = 0;
  bool isEnding_ = false;
};

} // namespace pumice::engine
