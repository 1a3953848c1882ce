#include "Zip.h"

#include "pumice/Support/Error.h"

#include <zip.h>

#include <array>
#include <memory>

namespace pumice::cli {
namespace {

using Zip = std::unique_ptr<zip_t, void (*)(zip_t *)>;

/// Reads until the data ends, because the size that the archive claims may be anything.
std::string readEntry(zip_t *zip, zip_uint64_t index, const std::string &subject) {
  std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> entry(zip_fopen_index(zip, index, 0),
                                                           zip_fclose);
  if (!entry)
    fail(ErrorKind::BadInput, "cannot read ", subject, ": ", zip_strerror(zip));
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (zip_int64_t count = zip_fread(entry.get(), chunk.data(), chunk.size())) {
    if (count < 0)
      fail(ErrorKind::BadInput, "cannot read ", subject, ": ", zip_file_strerror(entry.get()));
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

} // namespace

void readZip(std::string_view archive, const std::string &path,
             const std::function<void(std::string_view, std::string_view)> &take) {
  zip_source_t *source = zip_source_buffer_create(archive.data(), archive.size(), 0, nullptr);
  Zip zip(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (!zip) {
    zip_source_free(source);
    fail(ErrorKind::BadInput, "cannot read '", path,
         "': it is a damaged or incomplete .npz. Save it again with numpy.savez.");
  }
  for (zip_int64_t index = 0; index < zip_get_num_entries(zip.get(), 0); ++index) {
    const char *name = zip_get_name(zip.get(), index, 0);
    take(name, readEntry(zip.get(), index, concat("'", name, "' of '", path, "'")));
  }
}

void writeZip(const std::string &path, std::span<const ZipEntry> entries) {
  // libzip writes to a temporary name, and renames when the archive is closed.
  Zip zip(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  auto check = [&](bool succeeded) {
    if (!succeeded)
      fail(ErrorKind::BadInput, "cannot write '", path,
           "': ", zip ? zip_strerror(zip.get()) : "it is not a file that can be replaced");
  };
  check(zip != nullptr);
  zip_set_archive_flag(zip.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);

  auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t *>(const_cast<char *>(bytes.data())),
                                 bytes.size()};
  };
  for (const auto &[name, header, data] : entries) {
    std::array parts = {fragment(header), fragment(data)};
    zip_source_t *source = zip_source_buffer_fragment(zip.get(), parts.data(), parts.size(), 0);
    zip_int64_t index = zip_file_add(zip.get(), name.c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0)
      zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(zip.get(), index, 0, kDosEpoch, 0) == 0);
  }
  check(zip_close(zip.get()) == 0);
  std::ignore = zip.release();
}

} // namespace pumice::cli
