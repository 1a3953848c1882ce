#pragma once

#include "engine/State.h"
#include "engine/Uploads.h"
#include "gpu/DeviceBlocks.h"
#include "gpu/GpuInstance.h"

namespace pumice::engine {

/// Where each host tensor's elements are during a call and after it. One that passes through
/// control flow may be on the device alone, until the host asks for it.
class HostTensors {
public:
  struct Tensor {
    /// Empty before it is written, and while it is on the device alone.
    Bytes bytes;
    /// Where the same elements are on the device until the call ends, if `buffer` is set.
    Rows onDevice;
    /// For an input that is in a picture.
    const PictureView *picture = nullptr;
    /// Nothing needs it in host memory at this call, so its download may be left out.
    bool mayStayOnDevice = false;
  };

  HostTensors(const Program &program, const EntryPoint &entryPoint, State &state,
              const Expressions &expressions, bool poison);

  const fb::HostTensor &description(uint32_t index) const {
    return *entryPoint_.plan().host_tensors()->Get(index);
  }
  Tensor &operator[](uint32_t index) { return tensors_[index]; }
  const Tensor &operator[](uint32_t index) const { return tensors_[index]; }

  /// Its elements, which come to the host if the device holds them for control flow.
  Bytes fetch(uint32_t index);
  /// The same, but they must be as many as its shape says at this call.
  Bytes read(uint32_t index);
  /// Memory for a temporary or for state, at this call's size. With `keep`, a part of it was
  /// written already.
  MutableBytes write(uint32_t index, bool keep = false);
  /// The one element of a tensor, as an integer or as the bits of a double.
  int64_t scalar(uint32_t index);

  // In HostTensorsMoving.cpp.
  void upload(GpuInstance &gpu, const fb::Transfer &transfer);
  /// If the buffer is `settled` for the rest of the call, the tensor may stay in it, uncopied.
  void download(GpuInstance &gpu, const fb::Transfer &transfer, bool settled);
  void copy(const fb::HostCopy &step);

  /// Forgets the temporaries and the traffic of the last call.
  void beginCall();
  uint64_t scratchBytes() const;
  uint64_t deviceBytes() const { return deviceBlocks_ ? deviceBlocks_->bytes() : 0; }
  void trim();
  pumice_traffic &traffic() { return traffic_; }
  const pumice_traffic &traffic() const { return traffic_; }

private:
  Residence residence(uint32_t index) const { return entryPoint_.hostLayout.residence[index]; }
  /// Whether the device has it as one dense row that lasts: an input, or what `hold` gave.
  bool isOnDevice(uint32_t index) const;
  bool canHold(uint32_t index, uint64_t size) const;
  /// As `write`, on the device.
  Rows hold(uint32_t index, uint64_t size, bool keep = false);
  void copyOnDevice(const Rows &from, const Rows &to);
  /// Completes before it returns.
  void readFromDevice(uint32_t index, uint64_t start, MutableBytes bytes);
  void uploadFromDevice(uint32_t index, const TransferSite &site);

  const EntryPoint &entryPoint_;
  State &state_;
  const Expressions &expressions_;
  bool poison_;
  std::vector<Tensor> tensors_;
  std::vector<Block> blocks_;
  /// Parallel to `blocks_`. There for control flow on a device.
  std::optional<DeviceBlocks> deviceBlocks_;
  Uploads uploads_;
  std::vector<uint32_t> temporaries_;
  Block fetched_;
  pumice_traffic traffic_{};
};

} // namespace pumice::engine
