#pragma once

#include "program/Schema.h"
#include "pumice/format/container.h"
#include "support/Platform.h"

#include <optional>

namespace pumice::engine {

/// The bytes of a program, checked so that every index and every blob in it can be followed.
class ProgramFile {
public:
  explicit ProgramFile(const std::string &path);
  /// Borrows the bytes.
  explicit ProgramFile(Bytes bytes);

  const fb::Program &program() const { return *program_; }
  const format::Header &header() const { return header_; }
  /// Empty if absent.
  Bytes blob(const fb::Blob *blob) const;

private:
  void parse(Bytes bytes);

  std::optional<MappedFile> mapping_;
  Block alignedCopy_;
  format::Header header_{};
  const fb::Program *program_ = nullptr;
  Bytes data_;
};

} // namespace pumice::engine
