#include "engine/Inputs.h"

#include "engine/PictureShapes.h"
#include "support/Failure.h"

#include <cmath>

namespace pumice::engine {
namespace {

template <class... Parts> [[noreturn]] void refuse(const pumice_port &port, const Parts &...parts) {
  raise(PUMICE_ERROR_INPUT, "input '", port.name, "' ", parts...);
}

std::string describeGiven(const pumice_value &value) {
  if (value.kind != PUMICE_TENSOR)
    return describeValue(value);
  return describePort({.kind = PUMICE_TENSOR,
                       .dtype = value.dtype,
                       .rank = value.rank,
                       .min_shape = value.shape,
                       .max_shape = value.shape});
}

bool equalsBaked(const pumice_value &value, const pumice_value &baked) {
  if (value.kind == PUMICE_INTEGER && baked.kind == PUMICE_REAL)
    return static_cast<double>(value.integer) == baked.real;
  if (value.kind != baked.kind)
    return false;
  if (value.kind == PUMICE_REAL)
    return value.real == baked.real || (std::isnan(value.real) && std::isnan(baked.real));
  if (value.kind == PUMICE_TEXT)
    return value.text && std::string_view(value.text) == baked.text;
  return value.kind == PUMICE_NONE || value.integer == baked.integer;
}

std::string hasSize(const pumice_port &port, size_t axis, int64_t size) {
  return port.kind == PUMICE_TENSOR ? message("has size ", size, " in axis ", axis)
                                    : message("is ", size);
}

void checkRange(const pumice_port &port, size_t axis, int64_t size) {
  int64_t min = port.kind == PUMICE_TENSOR ? std::max<int64_t>(port.min_shape[axis], 0)
                                           : port.min_shape[axis];
  int64_t max = port.max_shape[axis];
  if (size >= min && size <= max)
    return;
  if (min == max)
    refuse(port, hasSize(port, axis, size), ", where the program takes only ", min,
           ". Export the model with dynamic_shapes to let it vary.");
  refuse(port, hasSize(port, axis, size), ", where the program takes ",
         size < min ? "at least " : "at most ", size < min ? min : max,
         ". Export and lower the model with a wider range.");
}

uint64_t denseSize(const pumice_port &port, std::span<const int64_t> shape) {
  if (std::ranges::count(shape, 0) > 0)
    return 0;
  uint64_t size = pumice_dtype_size(port.dtype);
  for (int64_t extent : shape)
    if (__builtin_mul_overflow(size, extent, &size))
      refuse(port, "is too large to address");
  return size;
}

} // namespace

Inputs::Inputs(const EntryPoint &entryPoint)
    : entryPoint_(entryPoint), values_(entryPoint.signature.inputs().size()) {}

const pumice_port &Inputs::unset(size_t index) {
  if (index >= values_.size())
    raise(PUMICE_ERROR_USAGE, "there is no input ", index, "; the program has ", values_.size());
  Value &own = values_[index];
  own.isSet = false;
  own.bytes = {};
  own.onDevice = {};
  own.view = {};
  own.tensor.reset();
  return entryPoint_.signature.inputs()[index];
}

bool Inputs::describe(size_t index, const pumice_value &value) {
  const pumice_port &port = entryPoint_.signature.inputs()[index];
  bool isTensor = value.kind == PUMICE_TENSOR;
  if (isTensor && (pumice_dtype_size(value.dtype) == 0 || (value.rank > 0 && !value.shape)))
    raise(PUMICE_ERROR_USAGE, "the tensor for input '", port.name, "' has no dtype or no shape");

  if (port.baked) {
    if (!equalsBaked(value, *port.baked))
      refuse(port, "is ", describeGiven(value), ", but export baked ", describePort(port),
             " into the model. Pass that, or export the model again with the new value.");
    return false;
  }
  if (value.kind != port.kind ||
      (isTensor && (value.dtype != port.dtype || value.rank != port.rank)))
    refuse(port, "is ", describeGiven(value), ", but the program takes ", describePort(port), ".");

  std::span<const int64_t> dimensions(isTensor ? value.shape : &value.integer, port.rank);
  for (size_t axis = 0; axis < port.rank; ++axis)
    checkRange(port, axis, dimensions[axis]);
  values_[index].dimensions.assign(dimensions.begin(), dimensions.end());
  return true;
}

void Inputs::set(size_t index, const std::function<std::shared_ptr<Picture>()> &open,
                 pumice_channel_order order) {
  const pumice_port &port = unset(index);
  PictureView view = viewFor(port, open(), order);
  std::vector<int64_t> shape = shapeOf(view, port.rank);
  values_[index].isSet = describe(index, {PUMICE_TENSOR, port.dtype, shape.size(), shape.data()});
  values_[index].view = std::move(view);
}

void Inputs::set(size_t index, const pumice_value &value, VkBuffer buffer, uint64_t offset) {
  const pumice_port &port = unset(index);
  if (!describe(index, value))
    return;
  Value &own = values_[index];
  if (value.kind == PUMICE_TENSOR) {
    uint64_t size = denseSize(port, own.dimensions);
    own.onDevice = {buffer, offset, 1, size, size};
    if (!buffer && (value.size != size || (size > 0 && !value.data)))
      refuse(port, "has ", value.data ? value.size : 0, " bytes of data, but ",
             describeGiven(value), " takes ", size, ".");
    if (!buffer)
      own.bytes = {static_cast<const std::byte *>(value.data), value.size};
  }
  own.isSet = true;
}

void Inputs::set(size_t index, std::shared_ptr<const DeviceTensor> tensor) {
  unset(index);
  pumice_value value = tensor->value();
  const Device *theirs = tensor->device();
  if (theirs && !entryPoint_.gpu) {
    auto onHost = std::make_shared<DeviceTensor>(nullptr, value.size);
    onHost->describe(value);
    tensor->read(onHost->onHost());
    set(index, std::move(onHost));
    return;
  }
  value.data = tensor->onHost().data();
  set(index, value, tensor->buffer());
  if (theirs) {
    const Device &ours = entryPoint_.gpu->device();
    values_[index].isSet =
        theirs->handle() == ours.handle() && theirs->queueFamily() == ours.queueFamily();
    if (!values_[index].isSet)
      refuse(entryPoint_.signature.inputs()[index], "is a tensor on another Vulkan device (",
             theirs->physical().info().name,
             "). Read it into host memory and pass that, or load "
             "both programs on one device.");
  }
  values_[index].tensor = std::move(tensor);
}

void Inputs::takeSnapshots() {
  for (Value &value : values_) {
    MutableBytes copy = value.snapshotMemory.take(value.bytes.size());
    copyBytes(copy.data(), value.bytes);
    value.snapshot = copy;
  }
  usesSnapshots_ = true;
}

void Inputs::detachFrom(Bytes bytes) {
  for (Value &value : values_) {
    const std::byte *start = value.bytes.data();
    // The caller may have freed an input that it will set again, so all of it must lie inside.
    if (value.bytes.empty() || start == value.copied || std::less()(start, bytes.data()) ||
        std::less()(bytes.data() + bytes.size(), start + value.bytes.size()))
      continue;
    MutableBytes copy = value.spareCopy.take(value.bytes.size());
    copyBytes(copy.data(), value.bytes);
    std::swap(value.copy, value.spareCopy);
    value.bytes = copy;
    value.copied = copy.data();
  }
}

uint64_t Inputs::scratchBytes() const {
  uint64_t bytes = 0;
  for (const Value &value : values_)
    bytes += value.copy.capacity() + value.spareCopy.capacity() + value.snapshotMemory.capacity();
  return bytes;
}

void Inputs::trim() {
  dropSnapshots();
  for (Value &value : values_) {
    value.spareCopy = {};
    value.snapshotMemory = {};
    value.snapshot = {};
    value.lastTensor.reset();
    value.lastPicture.reset();
    if (value.bytes.data() != value.copied) {
      value.copy = {};
      value.copied = nullptr;
    }
  }
}

bool Inputs::holds(Bytes bytes) const {
  return std::ranges::any_of(values_, [&](const Value &value) {
    return value.copied == bytes.data() || value.snapshot.data() == bytes.data() ||
           (value.lastTensor && value.lastTensor->onHost().data() == bytes.data());
  });
}

void Inputs::bindSizes(Expressions &expressions) const {
  std::span<const pumice_port> ports = entryPoint_.signature.inputs();
  for (size_t index = 0; index < values_.size(); ++index) {
    if (!values_[index].isSet && !ports[index].baked)
      refuse(ports[index], "is missing. The program takes ", describePort(ports[index]), ".");
    for (uint32_t axis = 0; axis < values_[index].dimensions.size(); ++axis)
      expressions.setSlot(description(index).dimensions()->Get(axis)->slot(),
                          values_[index].dimensions[axis]);
  }
  expressions.update();

  for (size_t index = 0; index < values_.size(); ++index) {
    for (uint32_t axis = 0; axis < values_[index].dimensions.size(); ++axis) {
      const fb::Dimension &dimension = *description(index).dimensions()->Get(axis);
      int64_t size = values_[index].dimensions[axis];
      if (Number expected = expressions.valueOf(dimension.expected()); expected != size)
        refuse(ports[index], hasSize(ports[index], axis, size), ", but the model requires ",
               text(dimension.expected_text()), ", which is ",
               expected ? message(*expected) : "undefined", " at this call.");
    }
  }
}

void Inputs::bindTensors(HostTensors &tensors, GpuInstance *gpu) {
  for (size_t index = 0; index < values_.size(); ++index) {
    if (description(index).kind() != fb::ValueKind::Tensor)
      continue;
    Value &value = values_[index];
    uint32_t tensor = description(index).tensor();
    tensors[tensor] = {usesSnapshots_ ? value.snapshot : value.bytes, value.onDevice};
    value.lastTensor = value.tensor;
    value.lastPicture = value.view.picture;
    bool isPicture = value.view.picture != nullptr;
    tensors[tensor].picture = isPicture ? &value.view : nullptr;
    const HostLayout &layout = entryPoint_.hostLayout;
    if (((value.onDevice.buffer || isPicture) && layout.neededOnHost[tensor]) ||
        (isPicture && layout.copied[tensor])) {
      MutableBytes copy =
          value.copy.take(isPicture ? value.view.tensorSize() : value.onDevice.bytes);
      value.copied = copy.data();
      if (isPicture)
        gpu->copier().read(value.view, copy);
      else
        gpu->copier().read(value.onDevice.buffer, value.onDevice.offset, copy);
      tensors[tensor].bytes = copy;
      tensors.traffic().downloaded_bytes += copy.size();
    }
  }
}

void Inputs::endCall() {
  for (Value &value : values_) {
    value.lastPicture.reset();
    if (value.onDevice.buffer)
      value.lastTensor.reset();
  }
}

} // namespace pumice::engine
