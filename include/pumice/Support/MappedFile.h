#pragma once

#include <memory>
#include <span>
#include <string>

namespace pumice {

/// Bytes that stay valid for as long as `owner` lives.
struct SharedBytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
  bool isMapped = false;

  std::string_view text() const {
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
  }
};

/// A small file is read, not mapped. The error is `subject` and then "cannot be read".
SharedBytes mapFile(const std::string &path, std::string_view subject);

} // namespace pumice
