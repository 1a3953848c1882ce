#include "program/ProgramFile.h"

#include "program/Upgrade.h"
#include "program/Validate.h"
#include "support/Failure.h"

#include <algorithm>
#include <bit>

namespace pumice::engine {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Small enough to stay in the processor's cache between being read and being used.
constexpr uint64_t kChunkSize = uint64_t{256} << 10;

template <class... Parts> [[noreturn]] void damaged(const Parts &...parts) {
  raise(PUMICE_ERROR_FILE, "the program is damaged: ", parts...,
        ". Copy it or lower the model again.");
}

/// `bytes` are the first of a file of `fileSize`.
format::Header readHeader(Bytes bytes, uint64_t fileSize) {
  std::string_view start(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  if (!start.starts_with(std::string_view(format::kMagic.data(), format::kMagic.size())))
    raise(PUMICE_ERROR_FILE, "this is not a Pumice program",
          start.starts_with("PK") ? ", but a zip archive such as a .pt2 model" : "",
          ". Make one with `pumice lower MODEL.pt2`.");
  if (bytes.size() < sizeof(format::Header))
    damaged("it ends inside its header");

  auto header = readAs<format::Header>(bytes);
  if (header.version > format::kVersion)
    raise(PUMICE_ERROR_FILE, "the program has format version ", header.version,
          ", and this runtime reads up to version ", format::kVersion,
          ". Update the runtime, or lower the model with this release.");
  if (header.fileSize != fileSize)
    damaged("it has ", fileSize, " bytes and should have ", header.fileSize);
  return header;
}

void checkLayout(const format::Header &header) {
  if (header.version == 0 || header.dataOffset > header.fileSize ||
      header.dataOffset % format::kDataAlignment != 0 ||
      header.flatBufferSize >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !fitsWithin(sizeof header, header.flatBufferSize, header.dataOffset))
    malformed("its header is inconsistent");
}

} // namespace

ProgramFile::ProgramFile(const std::string &path) : file_(std::in_place, path) { parse(); }

ProgramFile::ProgramFile(const FilePart &part)
    : file_(std::in_place, part.descriptor, part.offset, part.size) {
  parse();
}

ProgramFile::ProgramFile(Bytes bytes) : borrowed_(bytes) { parse(); }

void ProgramFile::parse() {
  uint64_t size = file_ ? file_->size() : borrowed_.size();
  std::array<std::byte, sizeof header_> first{};
  MutableBytes start = MutableBytes(first).first(std::min<uint64_t>(size, first.size()));
  read(0, start);
  header_ = readHeader(start, size);

  format::Header summed = header_;
  summed.checksum = 0;
  Checksum sum;
  sum.add(bytesOf(summed));
  streamRange(sizeof header_, size - sizeof header_, [&](uint64_t, Bytes part) { sum.add(part); });
  if (sum.value() != header_.checksum)
    damaged("its checksum does not match");
  checkLayout(header_);

  tables_.resize(header_.flatBufferSize);
  read(sizeof header_, tables_);
  if (file_)
    file_->requireUnchanged();
  if (header_.version == 1)
    tables_ = upgradeFromVersion1(tables_);
  verifyTables(tables_, fb::VerifyProgramBuffer);
  validate(program(), size - header_.dataOffset);
}

void ProgramFile::read(uint64_t offset, MutableBytes bytes) const {
  if (file_)
    file_->read(offset, bytes);
  else
    copyBytes(bytes.data(), borrowed_.subspan(offset, bytes.size()));
}

void ProgramFile::streamRange(uint64_t offset, uint64_t size, const Consumer &consume) const {
  Block memory;
  for (uint64_t done = 0; done < size; done += kChunkSize) {
    uint64_t count = std::min(kChunkSize, size - done);
    if (!file_) {
      consume(done, borrowed_.subspan(offset + done, count));
      continue;
    }
    MutableBytes chunk = memory.take(count);
    file_->read(offset + done, chunk);
    consume(done, chunk);
  }
}

void ProgramFile::stream(const fb::Blob &blob, const Consumer &consume) const {
  streamRange(header_.dataOffset + blob.offset(), blob.size(), consume);
}

Bytes ProgramFile::whole(const fb::Blob &blob, Block &memory) const {
  uint64_t offset = header_.dataOffset + blob.offset();
  if (!file_ && reinterpret_cast<uintptr_t>(borrowed_.data()) % alignof(uint64_t) == 0)
    return borrowed_.subspan(offset, blob.size());
  MutableBytes copy = memory.take(blob.size());
  read(offset, copy);
  return copy;
}

void ProgramFile::close() {
  if (file_)
    file_->requireUnchanged();
  file_.reset();
}

} // namespace pumice::engine
