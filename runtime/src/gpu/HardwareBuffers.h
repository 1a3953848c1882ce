// Android's AHardwareBuffer, as a picture. Nothing here needs Android's headers or libraries to
// build, so it is tested elsewhere too.
#pragma once

#include "gpu/Picture.h"

#include <list>

namespace pumice::engine {

/// Imports buffers, and keeps the latest, since a camera takes turns with a few.
class HardwareBuffers {
public:
  std::shared_ptr<Picture> import(const Device &device, AHardwareBuffer *buffer, bool isWritten);

private:
  /// The latest comes first. An import holds a reference, so no other buffer can take its address.
  std::list<std::pair<std::pair<AHardwareBuffer *, bool>, std::shared_ptr<Picture>>> imported_;
};

} // namespace pumice::engine
