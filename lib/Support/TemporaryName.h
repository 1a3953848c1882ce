#pragma once

#include <filesystem>
#include <string>

namespace pumice {

/// An unused name in a folder. A file of that name is removed when this is destroyed, or when a
/// signal such as Ctrl-C ends the process.
class TemporaryName {
public:
  explicit TemporaryName(const std::filesystem::path &folder);
  TemporaryName(const TemporaryName &) = delete;
  TemporaryName &operator=(const TemporaryName &) = delete;
  ~TemporaryName();

  const std::string &path() const;

  struct Entry;

private:
  Entry *entry_;
};

} // namespace pumice
