#pragma once

#include <concepts>
#include <string>
#include <string_view>

namespace pumice {

inline std::string toString(std::string_view text) { return std::string(text); }
inline std::string toString(const std::string &text) { return text; }
inline std::string toString(const char *text) { return text; }
template <std::integral T> std::string toString(T number) { return std::to_string(number); }
/// The shortest text that reads back as the same number.
std::string toString(double number);

/// Joins the text of each part. A type takes part by overloading `toString`.
template <class... Parts> std::string concat(const Parts &...parts) {
  std::string text;
  ((text += toString(parts)), ...);
  return text;
}

template <class Range> std::string join(const Range &parts, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto &part : parts) {
    if (!first)
      text += separator;
    text += toString(part);
    first = false;
  }
  return text;
}

} // namespace pumice
