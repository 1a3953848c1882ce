#pragma once

#include <span>
#include <string_view>

namespace pumice {

/// A text file that `pumice_embed` compiled into the library.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

} // namespace pumice
