#pragma once

#include "gpu/Copier.h"
#include "support/HostCopier.h"

namespace pumice::engine {

/// What the entry points of one instance share on the device: the state, and the way to submit.
class GpuState {
public:
  GpuState(const Device &device, const fb::Program &program)
      : submitter_(device), copier_(device, submitter_), hostCopier_(copyHelpersFor(device)) {
    for (const fb::Store *store : list(program.stores()))
      buffers_.push_back(store->is_state() && store->kind() == fb::StoreKind::Buffer
                             ? std::make_shared<Buffer>(device, store->size(), Placement::Resident)
                             : nullptr);
  }

  Submitter &submitter() { return submitter_; }
  Copier &copier() { return copier_; }
  HostCopier &hostCopier() { return hostCopier_; }
  uint64_t stagingBytes() const { return copier_.stagingBytes(); }
  /// Null unless the store is a buffer of state.
  const std::shared_ptr<const Buffer> &buffer(uint32_t store) const { return buffers_[store]; }

private:
  /// Other kinds of device share their power and their memory's bandwidth with the host.
  static unsigned copyHelpersFor(const Device &device) {
    constexpr unsigned kMostHelpers = 5;
    return device.physical().info().type == PUMICE_DEVICE_DISCRETE
               ? std::min(std::thread::hardware_concurrency() / 2, kMostHelpers)
               : 0;
  }

  Submitter submitter_;
  Copier copier_;
  HostCopier hostCopier_;
  std::vector<std::shared_ptr<const Buffer>> buffers_;
};

} // namespace pumice::engine
