#pragma once

#include "pumice/format/container.h"
#include "support/Bytes.h"

namespace pumice::test {

/// Corrects the size and the checksum of an edited program, so that the loader looks further.
inline void reseal(engine::MutableBytes bytes) {
  if (bytes.size() < sizeof(format::Header))
    return;
  auto header = engine::readAs<format::Header>(bytes);
  header.fileSize = bytes.size();
  header.checksum = 0;
  header.checksum = engine::checksum({engine::bytesOf(header), bytes.subspan(sizeof header)});
  engine::copyBytes(bytes.data(), engine::bytesOf(header));
}

} // namespace pumice::test
