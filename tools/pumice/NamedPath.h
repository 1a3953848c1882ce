#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace pumice::cli {

/// An argument that is `PATH`, or `NAME=PATH` for an entry point. A file that exists wins.
struct NamedPath {
  explicit NamedPath(const std::string &argument) : path(argument) {
    size_t equals = argument.find('=');
    if (std::error_code absent; equals == std::string::npos || argument.find('/') < equals ||
                                std::filesystem::exists(argument, absent))
      return;
    entryPoint = argument.substr(0, equals);
    path = argument.substr(equals + 1);
  }

  std::optional<std::string> entryPoint;
  std::string path;
};

} // namespace pumice::cli
