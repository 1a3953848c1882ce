#pragma once

#include "pumice/IR/Graph.h"
#include "pumice/Support/MappedFile.h"

#include <map>

struct zip;
struct zip_source;

namespace pumice {

/// A zip file in memory. Nothing is extracted to disk.
class Zip {
public:
  explicit Zip(SharedBytes file);

  /// Each entry's position, by name.
  const std::map<std::string, uint64_t> &entries() const { return entries_; }
  /// Whether the entry is there and holds nothing.
  bool isEmpty(const std::string &name) const;
  /// A stored entry is a part of the file; a compressed one is inflated, once. Both are checked
  /// against their checksum.
  SharedBytes read(const std::string &name, uint64_t sizeLimit = UINT64_MAX);

private:
  SharedBytes load(const std::string &name, uint64_t position, uint64_t sizeLimit);

  SharedBytes file_;
  zip_source *source_ = nullptr;
  std::shared_ptr<zip> archive_;
  std::map<std::string, uint64_t> entries_;
  std::map<uint64_t, SharedBytes> loaded_;
  uint64_t inflatedBytes_ = 0;
};

} // namespace pumice
