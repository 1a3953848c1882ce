// All that the runtime needs from the operating system beyond standard C++.
#pragma once

#include "support/Bytes.h"

#include <string>

namespace pumice::engine {

/// A regular file, or a part of one. It is read and never mapped, since a mapping kills the process
/// when someone else shortens the file.
class InputFile {
public:
  explicit InputFile(const std::string &path);
  /// Borrows the descriptor.
  InputFile(int descriptor, uint64_t offset, uint64_t size);
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;

  uint64_t size() const { return size_; }
  void read(uint64_t offset, MutableBytes bytes) const;
  /// Refuses a file that has been written since it was opened.
  void requireUnchanged() const;

private:
  struct Stamp {
    uint64_t size;
    int64_t modified;
    bool operator==(const Stamp &) const = default;
  };
  struct Descriptor {
    Descriptor(int number, bool owned) : number(number), owned(owned) {}
    Descriptor(const Descriptor &) = delete;
    Descriptor &operator=(const Descriptor &) = delete;
    ~Descriptor();

    int number;
    bool owned;
  };

  Stamp stamp() const;
  /// Gives 0 at the end of the file.
  size_t readSome(uint64_t position, MutableBytes bytes) const;

  Descriptor descriptor_;
  Stamp opened_;
  uint64_t offset_ = 0;
  uint64_t size_;
};

/// Differs between a process and its forked child, if the parent had asked.
uint32_t forkCount();

/// Null if there is no such library or function. The library stays open.
void *findSystemFunction(const char *library, const char *name);

/// vkGetInstanceProcAddr of the system's Vulkan loader, which stays open, or null if there is none.
void *findVulkanLoader();

} // namespace pumice::engine
