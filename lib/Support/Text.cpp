#include "pumice/Support/Text.h"

#include <array>
#include <charconv>

namespace pumice {

std::string toString(double number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

} // namespace pumice
