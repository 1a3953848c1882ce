#pragma once

#include "engine/HostTensors.h"

namespace pumice::engine {

/// The values that the caller has set, checked against what the program accepts.
class Inputs {
public:
  explicit Inputs(const Program &program);

  /// If `buffer` is given, the tensor is at `offset` in it, and `value` has no data.
  void set(size_t index, const pumice_value &value, VkBuffer buffer = VK_NULL_HANDLE,
           uint64_t offset = 0);
  /// Copies each input that lies in `bytes`, which the next call will overwrite.
  void detachFrom(Bytes bytes);
  /// Whether `bytes` is a copy that is held here.
  bool holds(Bytes bytes) const;

  /// Gives the slots their sizes, and checks how the sizes relate.
  void bindSizes(Expressions &expressions) const;
  /// `gpu` may be null unless an input is in a buffer.
  void bindTensors(HostTensors &tensors, GpuInstance *gpu);

private:
  struct Value {
    bool isSet = false;
    /// A tensor's sizes, or an integer alone.
    std::vector<int64_t> dimensions;
    Bytes bytes;
    Rows onDevice;
    /// Two, because the last call's outputs may still point into the one that it used.
    Block copy;
    Block spareCopy;
    const std::byte *copied = nullptr;
  };

  const fb::Input &description(size_t index) const {
    return *program_.tables().inputs()->Get(static_cast<uint32_t>(index));
  }

  const Program &program_;
  std::vector<Value> values_;
};

} // namespace pumice::engine
