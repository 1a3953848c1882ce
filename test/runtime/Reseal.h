#pragma once

#include "pumice/format/container.h"
#include "support/Bytes.h"

#include <vector>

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

inline engine::Bytes tablesOf(engine::Bytes file) {
  return file.subspan(sizeof(format::Header), engine::readAs<format::Header>(file).flatBufferSize);
}

/// A file of the current version, with these tables and the data of `file`.
inline std::vector<std::byte> withTables(engine::Bytes file, engine::Bytes tables) {
  auto header = engine::readAs<format::Header>(file);
  engine::Bytes data = file.subspan(header.dataOffset);
  header.version = format::kVersion;
  header.flatBufferSize = tables.size();
  header.dataOffset = engine::roundUp(sizeof header + tables.size(), format::kDataAlignment);
  std::vector<std::byte> bytes(header.dataOffset + data.size());
  engine::copyBytes(bytes.data(), engine::bytesOf(header));
  engine::copyBytes(bytes.data() + sizeof header, tables);
  engine::copyBytes(bytes.data() + header.dataOffset, data);
  reseal(bytes);
  return bytes;
}

} // namespace pumice::test
