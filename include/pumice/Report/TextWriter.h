#pragma once

#include "pumice/IR/Graph.h"
#include "pumice/Report/Wording.h"
#include "pumice/Support/Text.h"

#include <algorithm>
#include <array>

namespace pumice {

/// Lines for a terminal or a file.
class TextWriter {
public:
  /// A terminal's colour codes.
  enum class Style : uint8_t { Plain = 0, Bold = 1, Dim = 2, Red = 31, Green = 32, Yellow = 33 };

  explicit TextWriter(bool colour) : colour_(colour) {}

  template <class... Parts> TextWriter &styled(Style style, const Parts &...parts) {
    std::string shown = printable(concat(parts...));
    bool coded = colour_ && style != Style::Plain;
    text_ += coded ? concat("\x1b[", static_cast<int>(style), "m", shown, "\x1b[0m") : shown;
    return *this;
  }
  template <class... Parts> void line(const Parts &...parts) {
    styled(Style::Plain, parts...);
    text_ += '\n';
  }
  void heading(std::string_view title) {
    line();
    styled(Style::Bold, title).line();
  }

  static Style styleOf(Placement placement) {
    constexpr std::array kStyles = {Style::Green, Style::Yellow, Style::Dim, Style::Red};
    return kStyles[static_cast<size_t>(placement)];
  }
  static std::string padded(std::string text, size_t width) {
    text.resize(std::max(text.size() + 1, width), ' ');
    return text;
  }

  std::string take() { return std::move(text_); }

private:
  bool colour_;
  std::string text_;
};

} // namespace pumice
