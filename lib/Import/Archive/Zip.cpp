#include "Archive/Zip.h"

#include "Limits.h"
#include "pumice/Support/Error.h"

#include <llvm/Support/Parallel.h>
#include <zip.h>
#include <zlib.h>

namespace pumice {

[[noreturn]] static void damagedEntry(const std::string &name, std::string_view cause) {
  fail(ErrorKind::BadInput, "the entry ", name, " cannot be read (", cause,
       "); copy or export the model again");
}

/// On every core, since a large model's is most of the time that reading it takes.
static uLong checksumOf(std::span<const std::byte> bytes) {
  constexpr size_t kPiece = size_t{1} << 20;
  auto sizeOf = [&](size_t piece) { return std::min(kPiece, bytes.size() - piece * kPiece); };
  std::vector<uLong> sums((bytes.size() + kPiece - 1) / kPiece);
  llvm::parallelFor(0, sums.size(), [&](size_t piece) {
    sums[piece] =
        crc32_z(0, reinterpret_cast<const Bytef *>(&bytes[piece * kPiece]), sizeOf(piece));
  });
  uLong whole = 0;
  for (size_t piece = 0; piece < sums.size(); ++piece)
    whole = crc32_combine(whole, sums[piece], static_cast<z_off_t>(sizeOf(piece)));
  return whole;
}

Zip::Zip(SharedBytes file) : file_(std::move(file)) {
  zip_error_t error;
  zip_error_init(&error);
  source_ = zip_source_buffer_create(file_.bytes.data(), file_.bytes.size(), 0, &error);
  zip_t *archive = zip_open_from_source(source_, ZIP_RDONLY, &error);
  std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) {
    zip_source_free(source_);
    fail(ErrorKind::BadInput, "the archive is cut short or damaged (", cause,
         "); copy or download it again");
  }
  archive_.reset(archive, zip_discard);
  for (int64_t position = 0; position < zip_get_num_entries(archive, 0); ++position)
    if (const char *name = zip_get_name(archive, position, ZIP_FL_ENC_RAW))
      entries_.emplace(name, position);
}

bool Zip::isEmpty(const std::string &name) const {
  zip_stat_t facts;
  auto entry = entries_.find(name);
  return entry != entries_.end() && zip_stat_index(archive_.get(), entry->second, 0, &facts) == 0 &&
         facts.size == 0;
}

SharedBytes Zip::read(const std::string &name, uint64_t sizeLimit) {
  auto entry = entries_.find(name);
  if (entry == entries_.end())
    damagedEntry(name, "it is missing");
  if (!loaded_.contains(entry->second))
    loaded_[entry->second] = load(name, entry->second, sizeLimit);
  return loaded_[entry->second];
}

SharedBytes Zip::load(const std::string &name, uint64_t position, uint64_t sizeLimit) {
  zip_stat_t facts;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> entry(
      zip_fopen_index(archive_.get(), position, 0), zip_fclose);
  if (!entry || zip_stat_index(archive_.get(), position, 0, &facts) != 0)
    damagedEntry(name, zip_strerror(archive_.get()));
  if (facts.size > sizeLimit)
    fail(ErrorKind::BadInput, "the entry ", name, " holds ", facts.size, " bytes; the limit is ",
         sizeLimit);
  if (facts.size == 0)
    return {};

  auto readInto = [&](std::byte *destination, uint64_t size) {
    int64_t count = zip_fread(entry.get(), destination, size);
    if (count < 0 || static_cast<uint64_t>(count) != size)
      damagedEntry(name, count < 0 ? zip_file_strerror(entry.get()) : "it is cut short");
  };
  SharedBytes contents;
  if (facts.comp_method == ZIP_CM_STORE) {
    // libzip does not say where an entry starts, but reading a byte leaves its source just past it.
    std::byte first{};
    readInto(&first, 1);
    auto start = static_cast<uint64_t>(zip_source_tell(source_) - 1);
    if (start > file_.bytes.size() || facts.size > file_.bytes.size() - start)
      damagedEntry(name, "it is cut short");
    contents = {file_.owner, file_.bytes.subspan(start, facts.size), file_.isMapped};
  } else {
    constexpr uint64_t kBestDeflateRatio = 1032;
    if (facts.size > kMaxInflatedBytes - inflatedBytes_ ||
        facts.size / kBestDeflateRatio > file_.bytes.size())
      fail(ErrorKind::BadInput, "the entry ", name, " would expand to ", facts.size,
           " bytes, which is past the limit; use the archive as torch.export.save wrote it");
    inflatedBytes_ += facts.size;
    std::shared_ptr buffer = std::make_unique_for_overwrite<std::byte[]>(facts.size);
    readInto(buffer.get(), facts.size);
    contents = {buffer, {buffer.get(), facts.size}};
  }
  if (checksumOf(contents.bytes) != facts.crc)
    damagedEntry(name, "its checksum is wrong");
  return contents;
}

} // namespace pumice
