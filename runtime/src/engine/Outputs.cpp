#include "engine/Outputs.h"

#include "support/Failure.h"

#include <bit>

namespace pumice::engine {

Outputs::Outputs(const Program &program)
    : program_(program), values_(program.signature.outputs().size()) {}

const pumice_port &Outputs::port(size_t index) const {
  if (index >= values_.size())
    raise(PUMICE_ERROR_USAGE, "there is no output ", index, "; the program has ", values_.size());
  return program_.signature.outputs()[index];
}

void Outputs::redirect(size_t index, VkBuffer buffer, uint64_t offset, uint64_t size) {
  if (port(index).kind != PUMICE_TENSOR)
    raise(PUMICE_ERROR_USAGE, "output '", port(index).name, "' is not a tensor");
  values_[index].buffer = buffer;
  values_[index].offset = offset;
  values_[index].capacity = size;
}

void Outputs::release(Inputs &inputs) {
  if (!valid_)
    return;
  for (size_t index = 0; index < values_.size(); ++index) {
    const pumice_value &value = values_[index].value;
    if (value.kind != PUMICE_TENSOR || !value.data)
      continue;
    Bytes bytes(static_cast<const std::byte *>(value.data), value.size);
    fb::HostRole role = program_.tables().host_tensors()->Get(description(index).tensor())->role();
    // The caller's own memory must stay borrowed: it may be rewritten between calls.
    if (role != fb::HostRole::Input || inputs.holds(bytes))
      inputs.detachFrom(bytes);
  }
  valid_ = false;
}

void Outputs::collect(const HostTensors &tensors, const Expressions &expressions,
                      GpuInstance *gpu) {
  for (size_t index = 0; index < values_.size(); ++index) {
    const fb::Output &output = description(index);
    const char *name = port(index).name;
    auto &[value, shape, buffer, offset, capacity] = values_[index];
    value = {.kind = port(index).kind, .dtype = port(index).dtype};
    if (value.kind == PUMICE_TENSOR) {
      shape.clear();
      for (uint32_t extent : list(tensors.description(output.tensor()).shape()))
        shape.push_back(static_cast<int64_t>(expressions.size(extent, "a size of", name)));
      Bytes bytes = tensors.read(output.tensor());
      value.rank = shape.size();
      value.shape = shape.data();
      value.data = buffer ? nullptr : bytes.data();
      value.size = bytes.size();
      if (buffer)
        deliver(index, tensors[output.tensor()], gpu->copier());
    } else if (value.kind == PUMICE_TEXT) {
      value.text = text(output.text());
    } else if (value.kind != PUMICE_NONE) {
      Number number = expressions.valueOf(output.value());
      if (!number)
        raise(PUMICE_ERROR_EXECUTION, "for these inputs ", name, " overflows or divides by zero");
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

void Outputs::deliver(size_t index, const HostTensors::Tensor &tensor, Copier &copier) {
  const Value &target = values_[index];
  if (tensor.bytes.size() > target.capacity)
    raise(PUMICE_ERROR_USAGE, "output '", port(index).name, "' has ", tensor.bytes.size(),
          " bytes, and its buffer only ", target.capacity);
  bool isInput = program_.tables().host_tensors()->Get(description(index).tensor())->role() ==
                 fb::HostRole::Input;
  // An input's buffer may be the very one that is being written.
  if (tensor.onDevice.buffer && !isInput)
    copier.copy(tensor.onDevice, tensor.onDevice.packedAt(target.buffer, target.offset));
  else
    copier.write(target.buffer, target.offset, tensor.bytes);
}

const pumice_value &Outputs::get(size_t index) const {
  const char *name = port(index).name;
  if (!valid_)
    raise(PUMICE_ERROR_USAGE, "output '", name, "' has no value until a call succeeds");
  return values_[index].value;
}

} // namespace pumice::engine
