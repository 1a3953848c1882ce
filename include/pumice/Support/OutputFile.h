#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace pumice {

/// Writes to a temporary name beside the file, so that until `commit` an existing file stays as it
/// was. A device or a pipe is written directly. Errors are thrown, and name the file.
class OutputFile {
public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Replaces bytes that were already written.
  void overwrite(uint64_t offset, std::span<const std::byte> bytes);
  void commit();

private:
  struct State;
  void check(std::error_code error) const;

  std::string path_;
  std::unique_ptr<State> state_;
};

} // namespace pumice
