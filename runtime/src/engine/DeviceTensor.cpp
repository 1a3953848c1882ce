#include "engine/DeviceTensor.h"

#include "gpu/Copier.h"
#include "gpu/Fork.h"

namespace pumice::engine {

DeviceTensor::DeviceTensor(std::shared_ptr<const Device> device, uint64_t capacity)
    : device_(std::move(device)), capacity_(capacity) {
  if (device_)
    buffer_.emplace(*device_, capacity, Placement::Resident);
  else
    onHost_ = memory_.take(capacity);
}

void DeviceTensor::describe(const pumice_value &value) {
  shape_.assign(value.shape, value.shape + value.rank);
  value_ = {PUMICE_TENSOR, value.dtype, value.rank, shape_.data(), nullptr, value.size};
}

void DeviceTensor::read(MutableBytes bytes) const {
  if (bytes.size() != value_.size)
    raise(PUMICE_ERROR_USAGE, "the tensor takes ", value_.size, " bytes, not ", bytes.size());
  if (!buffer_) {
    copyBytes(bytes.data(), onHost());
    return;
  }
  refuseInheritedDriver();
  Submitter submitter(*device_);
  Copier(*device_, submitter).read(*buffer_, 0, bytes);
}

} // namespace pumice::engine
