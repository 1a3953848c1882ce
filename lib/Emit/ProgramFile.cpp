#include "pumice/Emit/ProgramFile.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"
#include "pumice/format/container.h"

#include <algorithm>
#include <llvm/Support/MathExtras.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pumice {
namespace {

uint64_t dataOffsetOf(const ProgramFile &program) {
  return llvm::alignTo(sizeof(format::Header) + program.flatBuffer.size(), format::kDataAlignment);
}

std::span<const std::byte> bytesOfHeader(const format::Header &header) {
  return std::as_bytes(std::span(&header, 1));
}

/// Writes the file with a checksum of zero, and returns the header that holds the right one.
format::Header streamProgram(const ProgramFile &program, const ByteSink &sink) {
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  uint64_t written = 0;
  ByteSink append = [&](std::span<const std::byte> bytes) {
    XXH3_64bits_update(&hash, bytes.data(), bytes.size());
    sink(bytes);
    written += bytes.size();
  };
  auto padTo = [&](uint64_t offset) {
    if (offset > written)
      append(std::vector<std::byte>(offset - written));
  };

  format::Header header{.magic = format::kMagic,
                        .version = format::kVersion,
                        .flatBufferSize = program.flatBuffer.size(),
                        .dataOffset = dataOffsetOf(program),
                        .fileSize = program.size()};
  append(bytesOfHeader(header));
  append(program.flatBuffer);
  for (const ProgramFile::Blob &blob : program.blobs) {
    padTo(header.dataOffset + blob.offset);
    blob.produce(append);
    invariant(written == header.dataOffset + blob.offset + blob.size, "a blob of ", blob.size,
              " bytes gave ", written - header.dataOffset - blob.offset);
  }
  padTo(header.fileSize);
  header.checksum = XXH3_64bits_digest(&hash);
  return header;
}

} // namespace

uint64_t ProgramFile::size() const {
  return dataOffsetOf(*this) + (blobs.empty() ? 0 : blobs.back().offset + blobs.back().size);
}

void ProgramFile::write(OutputFile &file, const Observer &observer) const {
  uint64_t written = 0;
  format::Header header = streamProgram(*this, [&](std::span<const std::byte> bytes) {
    file.write(bytes);
    written += bytes.size();
    if (observer)
      observer(written);
  });
  file.overwrite(0, bytesOfHeader(header));
}

std::vector<std::byte> ProgramFile::toBytes() const {
  std::vector<std::byte> file;
  file.reserve(size());
  format::Header header = streamProgram(*this, [&](std::span<const std::byte> bytes) {
    file.insert(file.end(), bytes.begin(), bytes.end());
  });
  std::ranges::copy(bytesOfHeader(header), file.begin());
  return file;
}

} // namespace pumice
