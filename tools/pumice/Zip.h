// The container of a .npz. `pumice` has libzip behind this, and pumice-device a small stand-in.
#pragma once

#include "pumice/Support/OutputFile.h"

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::cli {

/// Gives `take` each entry's name and bytes. Errors name `path`.
void readZip(std::string_view archive, const std::string &path,
             const std::function<void(std::string_view name, std::string_view bytes)> &take);

/// Its bytes are the header and then the data.
struct ZipEntry {
  std::string name;
  std::string header;
  std::string_view data;
};

/// A fixed date, 1980-01-01, makes equal results equal files.
inline constexpr uint16_t kDosEpoch = 0x21;

/// Does not compress.
void writeZip(OutputFile &file, std::span<const ZipEntry> entries);

} // namespace pumice::cli
