#pragma once

#include "gpu/Memory.h"

namespace pumice::engine {

/// A dense, row-major result that outlives its call. That of a program without a device is in host
/// memory.
class DeviceTensor {
public:
  /// Room for `capacity` bytes. `device` may be null.
  DeviceTensor(std::shared_ptr<const Device> device, uint64_t capacity);
  DeviceTensor(const DeviceTensor &) = delete;
  DeviceTensor &operator=(const DeviceTensor &) = delete;

  /// Takes the dtype, shape and size, before it is handed out.
  void describe(const pumice_value &value);
  /// With no data.
  const pumice_value &value() const { return value_; }
  uint64_t capacity() const { return capacity_; }

  const Device *device() const { return device_.get(); }
  /// Null without a device.
  VkBuffer buffer() const { return buffer_ ? buffer_->handle() : VK_NULL_HANDLE; }
  /// Empty with a device.
  MutableBytes onHost() const { return onHost_.first(buffer_ ? 0 : value_.size); }
  void read(MutableBytes bytes) const;

private:
  std::shared_ptr<const Device> device_;
  uint64_t capacity_;
  std::optional<Buffer> buffer_;
  Block memory_;
  MutableBytes onHost_;
  std::vector<int64_t> shape_;
  pumice_value value_{};
};

} // namespace pumice::engine
