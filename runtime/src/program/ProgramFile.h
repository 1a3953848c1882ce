#pragma once

#include "program/Schema.h"
#include "pumice/format/container.h"
#include "support/Platform.h"

#include <functional>
#include <optional>

namespace pumice::engine {

/// A part of a file that the application has open.
struct FilePart {
  int descriptor;
  uint64_t offset;
  uint64_t size;
};

/// A program's tables in the current format, checked so that every index and every blob in them can
/// be followed, and the source of its data.
class ProgramFile {
public:
  explicit ProgramFile(const std::string &path);
  explicit ProgramFile(const FilePart &part);
  /// Borrows the bytes.
  explicit ProgramFile(Bytes bytes);

  const fb::Program &program() const { return *fb::GetProgram(tables_.data()); }
  /// As it is in the file.
  const format::Header &header() const { return header_; }

  /// Gives `consume` the blob in parts, each with its offset in the blob.
  using Consumer = std::function<void(uint64_t, Bytes)>;
  void stream(const fb::Blob &blob, const Consumer &consume) const;
  /// The blob, aligned for any element: a copy in `memory`, unless borrowed bytes can serve.
  Bytes whole(const fb::Blob &blob, Block &memory) const;
  /// Lets go of the file, refusing one that changed meanwhile. No blob can be read afterwards.
  void close();

private:
  void parse();
  void read(uint64_t offset, MutableBytes bytes) const;
  void streamRange(uint64_t offset, uint64_t size, const Consumer &consume) const;

  std::optional<InputFile> file_;
  Bytes borrowed_;
  format::Header header_{};
  std::vector<std::byte> tables_;
};

} // namespace pumice::engine
