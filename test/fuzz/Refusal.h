#pragma once

#include "pumice/Support/Error.h"

#include <optional>

namespace pumice::test {

/// What `read` gives, or nothing if it refuses its input. Any other exception is a finding.
template <class Read> auto unlessRefused(const Read &read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error &error) {
    if (error.kind() == ErrorKind::Internal)
      throw;
    return std::nullopt;
  }
}

inline std::string_view asText(const uint8_t *data, size_t size) {
  return {reinterpret_cast<const char *>(data), size};
}

} // namespace pumice::test
