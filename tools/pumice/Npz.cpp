#include "Npz.h"

#include "FileClaims.h"
#include "Zip.h"
#include "pumice/Support/Error.h"

#include <array>
#include <cstdio>
#include <memory>
#include <system_error>

namespace pumice::cli {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

Array parseNamed(std::string_view bytes, const std::string &subject) {
  try {
    return parseNpy(bytes);
  } catch (const Error &error) {
    fail(error.kind(), "cannot read ", subject, ": ", error.what());
  }
}

} // namespace

std::string readFile(const std::string &path) {
  claimInput(path);
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0)
    bytes.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0)
    fail(ErrorKind::BadInput, "cannot read '", path, "': ", std::generic_category().message(errno));
  return bytes;
}

Arrays readArrays(const std::string &path) { return parseArrays(readFile(path), path); }

Arrays parseArrays(const std::string &file, const std::string &path) {
  if (!file.starts_with("PK"))
    return {{"arr_0", parseNamed(file, concat("'", path, "'"))}};

  Arrays arrays;
  readZip(file, path, [&](std::string_view name, std::string_view bytes) {
    // What an archiver adds when someone zips the arrays again.
    if (name.ends_with("/") || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store"))
      return;
    name.remove_suffix(name.ends_with(kNpySuffix) ? kNpySuffix.size() : 0);
    std::string subject = concat("array '", name, "' of '", path, "'");
    if (!arrays.emplace(name, parseNamed(bytes, subject)).second)
      fail(ErrorKind::BadInput, "the ", subject, " is there twice");
  });
  return arrays;
}

void writeArrays(const std::string &path, const Arrays &arrays) {
  OutputFile file(path);
  writeArrays(file, arrays);
  file.commit();
}

void writeArrays(OutputFile &file, const Arrays &arrays) {
  std::vector<ZipEntry> entries;
  for (const auto &[name, array] : arrays)
    entries.push_back({concat(name, kNpySuffix), npyHeader(array), array.data});
  writeZip(file, entries);
}

} // namespace pumice::cli
