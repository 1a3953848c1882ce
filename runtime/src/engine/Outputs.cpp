#include "engine/Outputs.h"

#include "engine/PictureShapes.h"
#include "support/Failure.h"

#include <bit>

namespace pumice::engine {
namespace {

/// Gives `fromDevice` the tensor's rows on the device, or else `fromHost` its bytes.
template <class FromDevice, class FromHost>
void deliverBy(HostTensors &tensors, uint32_t index, FromDevice fromDevice, FromHost fromHost) {
  const HostTensors::Tensor &tensor = tensors[index];
  // An input's buffer may be the very one that is being written.
  if (tensor.onDevice.buffer && tensors.description(index).role() != fb::HostRole::Input) {
    fromDevice(tensor.onDevice);
  } else {
    fromHost(tensors.read(index));
    tensors.traffic().uploaded_bytes += tensor.bytes.size();
  }
}

void deliver(HostTensors &tensors, uint32_t index, VkBuffer buffer, uint64_t offset,
             Copier &copier) {
  deliverBy(
      tensors, index, [&](const Rows &rows) { copier.copy(rows, rows.packedAt(buffer, offset)); },
      [&](Bytes bytes) { copier.write(buffer, offset, bytes); });
}

void deliver(HostTensors &tensors, uint32_t index, const PictureView &view, Copier &copier) {
  deliverBy(
      tensors, index, [&](const Rows &rows) { copier.copy(rows, view); },
      [&](Bytes bytes) { copier.write(view, bytes); });
}

/// Reading the count orders nothing. Dropping a copy does, so another thread's last read of the
/// tensor comes before this one's next write.
bool isUnshared(const std::shared_ptr<DeviceTensor> &tensor) {
  return std::shared_ptr(tensor).use_count() == 2;
}

} // namespace

Outputs::Outputs(const Program &program, const EntryPoint &entryPoint)
    : program_(program), entryPoint_(entryPoint), values_(entryPoint.signature.outputs().size()) {}

const pumice_port &Outputs::port(size_t index) const {
  if (index >= values_.size())
    raise(PUMICE_ERROR_USAGE, "there is no output ", index, "; the program has ", values_.size());
  return entryPoint_.signature.outputs()[index];
}

Outputs::Value &Outputs::tensorValue(size_t index) {
  if (port(index).kind != PUMICE_TENSOR)
    raise(PUMICE_ERROR_USAGE, "output '", port(index).name, "' is not a tensor");
  return values_[index];
}

void Outputs::redirect(size_t index, VkBuffer buffer, uint64_t offset, uint64_t size) {
  Value &output = tensorValue(index);
  output.buffer = buffer;
  output.offset = offset;
  output.capacity = size;
  output.view = {};
}

void Outputs::redirect(size_t index, std::shared_ptr<Picture> picture, pumice_channel_order order) {
  redirect(index, VK_NULL_HANDLE, 0, 0);
  if (picture)
    values_[index].view = viewFor(port(index), std::move(picture), order);
}

void Outputs::keep(size_t index, bool keep) { tensorValue(index).isKept = keep; }

void Outputs::release(const Inputs &inputs, const std::function<void(Bytes)> &onMemory) {
  if (!valid_)
    return;
  for (size_t index = 0; index < values_.size(); ++index) {
    const pumice_value &value = values_[index].value;
    if (value.kind != PUMICE_TENSOR || !value.data)
      continue;
    Bytes bytes(static_cast<const std::byte *>(value.data), value.size);
    fb::HostRole role = entryPoint_.plan().host_tensors()->Get(result(index))->role();
    // The caller's own memory must stay borrowed: it may be rewritten between calls.
    if (role != fb::HostRole::Input || inputs.holds(bytes))
      onMemory(bytes);
  }
  valid_ = false;
}

void Outputs::trim() {
  for (Value &output : values_)
    output.kept = {};
}

bool Outputs::markStayingOnDevice(HostTensors &tensors) const {
  bool any = false;
  for (size_t index = 0; index < values_.size(); ++index) {
    if (values_[index].staysOnDevice()) {
      tensors[result(index)].mayStayOnDevice =
          !entryPoint_.hostLayout.usedAfterDownload[result(index)];
      any = true;
    }
  }
  // Two outputs can be one tensor.
  for (size_t index = 0; any && index < values_.size(); ++index)
    if (port(index).kind == PUMICE_TENSOR && !values_[index].staysOnDevice())
      tensors[result(index)].mayStayOnDevice = false;
  return any;
}

void Outputs::collect(HostTensors &tensors, const Expressions &expressions, GpuInstance *gpu) {
  for (uint32_t index = 0; index < values_.size(); ++index) {
    pumice_value &value = values_[index].value;
    value = {.kind = port(index).kind, .dtype = port(index).dtype};
    if (value.kind == PUMICE_TENSOR) {
      collectTensor(index, tensors, expressions, gpu);
    } else if (value.kind == PUMICE_TEXT) {
      value.text = text(entryPoint_.tables.outputs()->Get(index)->text());
    } else if (value.kind != PUMICE_NONE) {
      Number number = expressions.valueOf(result(index));
      if (!number)
        raise(PUMICE_ERROR_EXECUTION, "for these inputs ", port(index).name,
              " overflows or divides by zero");
      if (value.kind == PUMICE_REAL)
        value.real = std::bit_cast<double>(*number);
      else
        value.integer = *number;
    }
  }
  if (gpu)
    gpu->copier().finish();
  valid_ = true;
}

void Outputs::collectTensor(size_t index, HostTensors &tensors, const Expressions &expressions,
                            GpuInstance *gpu) {
  Value &output = values_[index];
  const char *name = port(index).name;
  uint32_t tensor = result(index);
  output.shape.clear();
  for (uint32_t extent : list(tensors.description(tensor).shape()))
    output.shape.push_back(static_cast<int64_t>(expressions.size(extent, "a size of", name)));
  pumice_value &value = output.value;
  value.rank = port(index).rank;
  value.shape = output.shape.data();
  value.size = expressions.byteSize(tensors.description(tensor));
  if (!output.staysOnDevice())
    value.data = tensors.read(tensor).data();

  if (output.buffer) {
    if (value.size > output.capacity)
      raise(PUMICE_ERROR_USAGE, "output '", name, "' has ", value.size,
            " bytes, and its buffer only ", output.capacity);
    deliver(tensors, tensor, output.buffer, output.offset, gpu->copier());
  }
  if (output.view.picture)
    deliver(tensors, tensor, fittedTo(output.view, name, output.shape), gpu->copier());
  output.wasKept = output.isKept;
  if (!output.isKept)
    output.kept = {};
  else if (gpu)
    deliver(tensors, tensor, tensorToKeep(output).buffer(), 0, gpu->copier());
  else
    copyBytes(tensorToKeep(output).onHost().data(), tensors.read(tensor));
}

DeviceTensor &Outputs::tensorToKeep(Value &output) {
  uint64_t size = output.value.size;
  auto &kept = output.kept;
  auto reusable = std::ranges::find_if(kept, [&](const std::shared_ptr<DeviceTensor> &tensor) {
    return isUnshared(tensor) && size <= tensor->capacity() && size >= tensor->capacity() / 2;
  });
  if (reusable == kept.end()) {
    --reusable;
    reusable->reset();
    *reusable = std::make_shared<DeviceTensor>(program_.device, size);
  }
  std::rotate(kept.begin(), reusable, std::next(reusable));
  kept.front()->describe(output.value);
  return *kept.front();
}

const pumice_value &Outputs::get(size_t index) const {
  const char *name = port(index).name;
  if (!valid_)
    raise(PUMICE_ERROR_USAGE, "output '", name, "' has no value until a call succeeds");
  return values_[index].value;
}

std::shared_ptr<const DeviceTensor> Outputs::getKept(size_t index) const {
  get(index);
  if (!values_[index].wasKept)
    raise(PUMICE_ERROR_USAGE, "output '", port(index).name,
          "' was not kept on the device. Call pumice_instance_keep_output before the call.");
  return values_[index].kept.front();
}

} // namespace pumice::engine
