// All that the runtime needs from the operating system beyond standard C++.
#pragma once

#include "support/Bytes.h"

#include <string>

namespace pumice::engine {

class MappedFile {
public:
  explicit MappedFile(const std::string &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  Bytes bytes() const { return {static_cast<const std::byte *>(address_), size_}; }

private:
  void *address_ = nullptr;
  size_t size_ = 0;
};

/// vkGetInstanceProcAddr of the system's Vulkan loader, which stays open, or null if there is none.
void *findVulkanLoader();

} // namespace pumice::engine
