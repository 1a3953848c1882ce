#include "program/ProgramFile.h"

#include "program/Validate.h"
#include "support/Failure.h"

#include <bit>

namespace pumice::engine {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Tables inside tables. A branch or loop inside another takes two levels.
constexpr uint32_t kMaxTableDepth = 256;

template <class... Parts> [[noreturn]] void damaged(const Parts &...parts) {
  raise(PUMICE_ERROR_FILE, "the program is damaged: ", parts...,
        ". Copy it or lower the model again.");
}

format::Header readHeader(Bytes bytes) {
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
  if (header.fileSize != bytes.size())
    damaged("it has ", bytes.size(), " bytes and should have ", header.fileSize);

  format::Header summed = header;
  summed.checksum = 0;
  if (checksum({bytesOf(summed), bytes.subspan(sizeof header)}) != header.checksum)
    damaged("its checksum does not match");

  if (header.version == 0 || header.dataOffset > header.fileSize ||
      header.dataOffset % format::kDataAlignment != 0 ||
      header.flatBufferSize >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !fitsWithin(sizeof header, header.flatBufferSize, header.dataOffset))
    malformed("its header is inconsistent");
  return header;
}

const fb::Program &verifyTables(Bytes bytes) {
  flatbuffers::Verifier::Options options;
  options.max_depth = kMaxTableDepth;
  // No more than fit unshared, so that shared tables cannot make a walk explode.
  options.max_tables = static_cast<flatbuffers::uoffset_t>(bytes.size() / 4);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size(),
                                 options);
  if (!fb::VerifyProgramBuffer(verifier))
    malformed("its tables do not verify");
  return *fb::GetProgram(bytes.data());
}

} // namespace

ProgramFile::ProgramFile(const std::string &path) { parse(mapping_.emplace(path).bytes()); }

ProgramFile::ProgramFile(Bytes bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) != 0) {
    MutableBytes copy = alignedCopy_.take(bytes.size());
    copyBytes(copy.data(), bytes);
    bytes = copy;
  }
  parse(bytes);
}

void ProgramFile::parse(Bytes bytes) {
  header_ = readHeader(bytes);
  program_ = &verifyTables(bytes.subspan(sizeof header_, header_.flatBufferSize));
  data_ = bytes.subspan(header_.dataOffset);
  validate(*program_, data_.size());
}

Bytes ProgramFile::blob(const fb::Blob *blob) const {
  return blob ? data_.subspan(blob->offset(), blob->size()) : Bytes();
}

} // namespace pumice::engine
