// Inside the runtime a failure is a thrown runtime::Error, which the C API turns into a status.
#pragma once

#include "pumice/pumice.hpp"

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pumice::engine {

template <class Part> void appendPart(std::string &text, const Part &part) {
  if constexpr (std::is_arithmetic_v<Part>)
    text += std::to_string(part);
  else
    text += part;
}

template <class... Parts> std::string message(const Parts &...parts) {
  std::string text;
  (appendPart(text, parts), ...);
  return text;
}

template <class Parts> std::string joined(const Parts &parts, const char *separator) {
  std::string text;
  const char *before = "";
  for (const auto &part : parts)
    text += message(std::exchange(before, separator), part);
  return text;
}

template <class... Parts> [[noreturn]] void raise(pumice_status status, const Parts &...parts) {
  throw runtime::Error(status, message(parts...));
}

/// For what no program from the compiler does.
template <class... Parts> [[noreturn]] void malformed(const Parts &...parts) {
  raise(PUMICE_ERROR_FILE, "the program is malformed: ", parts..., ". Lower the model again.");
}

} // namespace pumice::engine
