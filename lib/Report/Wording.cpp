#include "pumice/Report/Wording.h"

#include "pumice/Support/Text.h"

#include <array>
#include <cstdio>

namespace pumice {

std::string bytesText(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  constexpr double kLargestShown = 999.5;
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= kLargestShown; amount /= 1024)
    ++unit;
  return concat(roughly(amount), " ", kUnits[unit]);
}

std::string counted(size_t count, std::string_view one, std::string_view many) {
  if (count == 1)
    return concat("1 ", one);
  return many.empty() ? concat(count, " ", one, "s") : concat(count, " ", many);
}

std::string roughly(double number) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.3g", number);
  return text.data();
}

std::string printable(std::string_view text) {
  std::string shown(text);
  for (char &character : shown)
    if (static_cast<unsigned char>(character) < ' ' || character == '\x7f')
      character = character == '\n' || character == '\t' ? ' ' : '?';
  return shown;
}

} // namespace pumice
