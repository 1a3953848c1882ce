#pragma once

#include "engine/Inputs.h"

namespace pumice::engine {

/// The results of the last call.
class Outputs {
public:
  Outputs(const Program &program, const EntryPoint &entryPoint);

  /// Sends a tensor to the application's buffer from now on; a null buffer ends that.
  void redirect(size_t index, VkBuffer buffer, uint64_t offset, uint64_t size);
  /// As that, to a picture, which may be null.
  void redirect(size_t index, std::shared_ptr<Picture> picture, pumice_channel_order order);
  /// Whether later calls give a tensor as a DeviceTensor.
  void keep(size_t index, bool keep);
  /// Ends the outputs' validity. First tells `onMemory` of each that lies in the runtime's memory,
  /// and so may be overwritten.
  void release(const Inputs &inputs, const std::function<void(Bytes)> &onMemory);
  /// Lets go of the device tensors that it would use again.
  void trim();

  /// Marks the tensors that need not come to the host. Returns whether there are any.
  bool markStayingOnDevice(HostTensors &tensors) const;
  /// `gpu` is null for a program without a device.
  void collect(HostTensors &tensors, const Expressions &expressions, GpuInstance *gpu);
  const pumice_value &get(size_t index) const;
  std::shared_ptr<const DeviceTensor> getKept(size_t index) const;

private:
  struct Value {
    pumice_value value{};
    std::vector<int64_t> shape;
    VkBuffer buffer = VK_NULL_HANDLE;
    uint64_t offset = 0;
    uint64_t capacity = 0;
    PictureView view;
    bool isKept = false;
    /// The last call's comes first. One that nobody else holds is used again.
    std::array<std::shared_ptr<DeviceTensor>, 3> kept;
    bool wasKept = false;

    bool staysOnDevice() const { return buffer || view.picture || isKept; }
  };

  const pumice_port &port(size_t index) const;
  Value &tensorValue(size_t index);
  /// A tensor's host tensor, or a number's expression.
  uint32_t result(size_t index) const {
    return entryPoint_.plan().results()->Get(static_cast<uint32_t>(index));
  }
  void collectTensor(size_t index, HostTensors &tensors, const Expressions &expressions,
                     GpuInstance *gpu);
  DeviceTensor &tensorToKeep(Value &output);

  const Program &program_;
  const EntryPoint &entryPoint_;
  std::vector<Value> values_;
  bool valid_ = false;
};

} // namespace pumice::engine
