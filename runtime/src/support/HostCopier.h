#pragma once

#include "pumice/cpu/Parallel.h"
#include "support/Bytes.h"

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

  void copy(const RowCopy &rows);

private:
  unsigned helperCount_;
  cpu::Helpers helpers_;
};

} // namespace pumice::engine
