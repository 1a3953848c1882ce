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

void writeZip(OutputFile &file, std::span<const ZipEntry> entries) {
  std::unique_ptr<zip_source_t, void (*)(zip_source_t *)> archive(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Zip zip(zip_open_from_source(archive.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  if (!zip)
    throw std::bad_alloc();
  zip_source_keep(archive.get());
  auto check = [&](bool succeeded) {
    if (!succeeded)
      fail(ErrorKind::BadInput, "cannot write '", file.path(), "': ",
           zip ? zip_strerror(zip.get()) : zip_error_strerror(zip_source_error(archive.get())));
  };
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

  check(zip_source_open(archive.get()) == 0);
  std::array<char, 1 << 16> chunk{};
  while (zip_int64_t count = zip_source_read(archive.get(), chunk.data(), chunk.size())) {
    check(count > 0);
    file.write(std::string_view(chunk.data(), count));
  }
}

} // namespace pumice::cli
