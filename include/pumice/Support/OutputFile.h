#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace pumice {

/// Writes to a temporary file, which a signal removes too, so that nothing changes until `commit`.
/// Then it replaces the file, with its permissions, or is copied to a device or a pipe. Errors are
/// thrown, and name the file.
class OutputFile {
public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  const std::string &path() const { return path_; }
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Replaces bytes that were already written.
  void overwrite(uint64_t offset, std::span<const std::byte> bytes);
  /// Ends the writing early, so that many files can wait to be committed.
  void close();
  void commit();

private:
  struct State;
  void check(std::error_code error) const;
  /// Fails with errno.
  void require(bool succeeded) const;
  void copyToStream();

  std::string path_;
  std::unique_ptr<State> state_;
};

} // namespace pumice
