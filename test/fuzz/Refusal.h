#pragma once

#include "pumice/Support/Error.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>

namespace pumice::test {

/// A definition that breaks a rule of the IR blames its arguments, but may itself be at fault. So a
/// few inputs of each such cause go into the folder `suspects`, if there is one, for `oracles.py`.
inline void keepIfSuspect(std::string_view message, std::string_view input) {
  constexpr unsigned kMostOfOneCause = 4;
  static std::map<std::string, unsigned> counts;
  if (message.find("do not fit together") == std::string_view::npos)
    return;
  std::string cause(message.substr(std::min(message.find('('), message.size())));
  std::erase_if(cause, [](char letter) { return letter >= '0' && letter <= '9'; });
  if (++counts[cause] > kMostOfOneCause || !std::filesystem::is_directory("suspects"))
    return;
  std::string path = concat("suspects/", std::hash<std::string_view>()(input));
  std::ofstream(path + ".input", std::ios::binary) << input;
  std::ofstream(path + ".txt") << message;
}

/// What `read` gives, or nothing if it refuses `input`. Any other exception is a finding.
template <class Read>
auto unlessRefused(std::string_view input, const Read &read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error &error) {
    if (error.kind() == ErrorKind::Internal)
      throw;
    keepIfSuspect(error.what(), input);
    return std::nullopt;
  }
}

inline std::string_view asText(const uint8_t *data, size_t size) {
  return {reinterpret_cast<const char *>(data), size};
}

} // namespace pumice::test
