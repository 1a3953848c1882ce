#pragma once

#include "gpu/Copier.h"
#include "program/ProgramFile.h"

#include <map>

namespace pumice::engine {

/// Streams weights from a file to the device, each store once however many plans name it.
class WeightLoader {
public:
  WeightLoader(const Device &device, const ProgramFile &file)
      : device_(device), file_(file), submitter_(device), copier_(device, submitter_) {}

  /// Null in place of everything that is not a weight.
  Resources load(const fb::Plan &plan);

private:
  const fb::Store &store(int32_t index) const {
    return *file_.program().stores()->Get(static_cast<uint32_t>(index));
  }
  std::shared_ptr<const Buffer> load(const fb::Buffer &description);
  std::shared_ptr<const Image> load(const fb::Image &description);

  const Device &device_;
  const ProgramFile &file_;
  Submitter submitter_;
  Copier copier_;
  /// By store.
  std::map<int32_t, std::shared_ptr<const Buffer>> buffers_;
  std::map<int32_t, std::shared_ptr<const Image>> images_;
};

} // namespace pumice::engine
