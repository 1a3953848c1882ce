#pragma once

#include "engine/DeviceTensor.h"
#include "engine/HostTensors.h"

namespace pumice::engine {

/// The values that the caller has set, checked against what the program accepts.
class Inputs {
public:
  explicit Inputs(const EntryPoint &entryPoint);

  /// If `buffer` is given, the tensor is at `offset` in it, and `value` has no data.
  void set(size_t index, const pumice_value &value, VkBuffer buffer = VK_NULL_HANDLE,
           uint64_t offset = 0);
  void set(size_t index, std::shared_ptr<const DeviceTensor> tensor);
  /// Calls `open` once the input is unset, so that a failure leaves it so.
  void set(size_t index, const std::function<std::shared_ptr<Picture>()> &open,
           pumice_channel_order order);
  /// Copies the inputs in host memory for the next call alone, so that the caller can reuse theirs.
  void takeSnapshots();
  void dropSnapshots() { usesSnapshots_ = false; }
  /// Copies each input that lies in `bytes`, which the next call will overwrite.
  void detachFrom(Bytes bytes);
  /// Whether `bytes` is a copy that is held here.
  bool holds(Bytes bytes) const;
  uint64_t scratchBytes() const;
  /// Frees the copies that no input is set to.
  void trim();

  /// Gives the slots their sizes, and checks how the sizes relate.
  void bindSizes(Expressions &expressions) const;
  /// `gpu` may be null unless an input is in a buffer.
  void bindTensors(HostTensors &tensors, GpuInstance *gpu);
  /// Call once the device has finished with what was bound.
  void endCall();

private:
  struct Value {
    bool isSet = false;
    /// A tensor's sizes, or an integer alone.
    std::vector<int64_t> dimensions;
    Bytes bytes;
    Rows onDevice;
    PictureView view;
    /// Two, because the last call's outputs may still point into the one that it used.
    Block copy;
    Block spareCopy;
    const std::byte *copied = nullptr;
    Block snapshotMemory;
    Bytes snapshot;
    std::shared_ptr<const DeviceTensor> tensor;
    /// What the last call used. If it was cancelled, the device may still be reading them. Its
    /// outputs may point into a tensor in host memory.
    std::shared_ptr<const DeviceTensor> lastTensor;
    std::shared_ptr<Picture> lastPicture;
  };

  const pumice_port &unset(size_t index);
  /// Checks all but the data. Returns whether the input takes a value, which a baked one does not.
  bool describe(size_t index, const pumice_value &value);
  const fb::Input &description(size_t index) const {
    return *entryPoint_.tables.inputs()->Get(static_cast<uint32_t>(index));
  }

  const EntryPoint &entryPoint_;
  std::vector<Value> values_;
  bool usesSnapshots_ = false;
};

} // namespace pumice::engine
