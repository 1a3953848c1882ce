#pragma once

#include "pumice/Cpu/ConstantEvaluator.h"

namespace pumice {

class OutputFile;

/// Passes all of a blob's bytes to the sink, in as many pieces as it likes.
using BlobProducer = std::function<void(const ByteSink &)>;

/// A program that is ready to be written. Its weights are only computed then, so the graph that it
/// came from must still be there.
struct ProgramFile {
  struct Blob {
    uint64_t offset;
    uint64_t size;
    BlobProducer produce;
  };

  std::vector<std::byte> flatBuffer;
  /// In the order of their offsets.
  std::vector<Blob> blobs;

  uint64_t size() const;
  /// Told of the bytes written so far, now and then.
  using Observer = std::function<void(uint64_t)>;
  /// Leaves it to the caller to commit the file.
  void write(OutputFile &file, const Observer &observer = {}) const;
  std::vector<std::byte> toBytes() const;
};

} // namespace pumice
