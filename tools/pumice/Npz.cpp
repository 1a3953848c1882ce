#include "Npz.h"

#include "pumice/Support/Error.h"

#include <llvm/Support/MemoryBuffer.h>
#include <zip.h>

#include <array>
#include <deque>

namespace pumice::cli {
namespace {

using Zip = std::unique_ptr<zip_t, void (*)(zip_t *)>;

Array parseNamed(std::string_view bytes, const std::string &subject) {
  try {
    return parseNpy(bytes);
  } catch (const Error &error) {
    fail(error.kind(), "cannot read ", subject, ": ", error.what());
  }
}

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

std::string readFile(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFile(path, false, false);
  if (!file)
    fail(ErrorKind::BadInput, "cannot read '", path, "': ", file.getError().message());
  return (*file)->getBuffer().str();
}

Arrays readArrays(const std::string &path) {
  std::string bytes = readFile(path);
  if (!bytes.starts_with("PK"))
    return {{"arr_0", parseNamed(bytes, concat("'", path, "'"))}};

  zip_source_t *source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  Zip zip(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (!zip) {
    zip_source_free(source);
    fail(ErrorKind::BadInput, "cannot read '", path,
         "': it is a damaged or incomplete .npz. Save it again with numpy.savez.");
  }
  Arrays arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(zip.get(), 0); ++index) {
    llvm::StringRef name = zip_get_name(zip.get(), index, 0);
    // What an archiver adds when someone zips the arrays again.
    if (name.ends_with("/") || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store"))
      continue;
    name.consume_back(".npy");
    std::string subject = concat("array '", name.str(), "' of '", path, "'");
    if (!arrays.emplace(name, parseNamed(readEntry(zip.get(), index, subject), subject)).second)
      fail(ErrorKind::BadInput, "the ", subject, " is there twice");
  }
  return arrays;
}

void writeArrays(const std::string &path, const Arrays &arrays) {
  // libzip writes to a temporary name, and renames when the archive is closed.
  Zip zip(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  auto check = [&](bool succeeded) {
    if (!succeeded)
      fail(ErrorKind::BadInput, "cannot write '", path,
           "': ", zip ? zip_strerror(zip.get()) : "it is not a file that can be replaced");
  };
  check(zip != nullptr);
  zip_set_archive_flag(zip.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);

  auto fragment = [](const std::string &bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t *>(const_cast<char *>(bytes.data())),
                                 bytes.size()};
  };
  std::deque<std::string> headers;
  for (const auto &[name, array] : arrays) {
    std::array parts = {fragment(headers.emplace_back(npyHeader(array))), fragment(array.data)};
    zip_source_t *source = zip_source_buffer_fragment(zip.get(), parts.data(), parts.size(), 0);
    zip_int64_t index = zip_file_add(zip.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0)
      zip_source_free(source);
    // A fixed date, 1980-01-01, makes equal results equal files.
    constexpr zip_uint16_t kDosEpoch = 0x21;
    check(index >= 0 && zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(zip.get(), index, 0, kDosEpoch, 0) == 0);
  }
  check(zip_close(zip.get()) == 0);
  std::ignore = zip.release();
}

} // namespace pumice::cli
