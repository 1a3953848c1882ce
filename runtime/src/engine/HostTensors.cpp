#include "engine/HostTensors.h"

#include "support/Failure.h"

#include <bit>
#include <cmath>

namespace pumice::engine {
namespace {

double decodeHalf(uint16_t bits) {
  int exponent = (bits >> 10) & 31;
  int fraction = bits & 1023;
  double magnitude = std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  if (exponent == 31)
    magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

} // namespace

HostTensors::HostTensors(const Program &program, const EntryPoint &entryPoint, State &state,
                         const Expressions &expressions, bool poison)
    : entryPoint_(entryPoint), state_(state), expressions_(expressions), poison_(poison),
      tensors_(list(entryPoint.plan().host_tensors()).size()),
      blocks_(entryPoint.hostLayout.blockCount), uploads_(tensors_.size()) {
  if (entryPoint.gpu && entryPoint.hostLayout.hasControlFlow)
    deviceBlocks_.emplace(entryPoint.gpu->device(), state.gpu()->copier(), blocks_.size(), poison);
  for (uint32_t index = 0; index < tensors_.size(); ++index) {
    fb::HostRole role = description(index).role();
    auto store = static_cast<uint32_t>(description(index).store());
    if (role == fb::HostRole::Constant)
      tensors_[index].bytes = program.hostStores.weight(store);
    else if (role == fb::HostRole::Temporary)
      temporaries_.push_back(index);
    else if (role == fb::HostRole::State)
      tensors_[index].bytes = state.onHost(store);
  }
}

bool HostTensors::isOnDevice(uint32_t index) const {
  const Rows &rows = tensors_[index].onDevice;
  return rows.buffer && rows.bytes != 0 &&
         (description(index).role() == fb::HostRole::Input || residence(index) != Residence::Host);
}

bool HostTensors::canHold(uint32_t index, uint64_t size) const {
  return residence(index) != Residence::Host && deviceBlocks_ && deviceBlocks_->canHold(size);
}

Rows HostTensors::hold(uint32_t index, uint64_t size, bool keep) {
  uploads_.noteChange(index);
  tensors_[index] = {.onDevice =
                         deviceBlocks_->take(entryPoint_.hostLayout.blockOf[index], size, keep)};
  return tensors_[index].onDevice;
}

Bytes HostTensors::fetch(uint32_t index) {
  Tensor &tensor = tensors_[index];
  if (tensor.bytes.empty() && residence(index) != Residence::Host && isOnDevice(index)) {
    MutableBytes bytes = blocks_[entryPoint_.hostLayout.blockOf[index]].take(tensor.onDevice.bytes);
    readFromDevice(index, 0, bytes);
    tensor.bytes = bytes;
  }
  return tensor.bytes;
}

Bytes HostTensors::read(uint32_t index) {
  if (fetch(index).size() != expressions_.byteSize(description(index)))
    malformed("tensor ", text(description(index).name()), " is read before it has its size");
  return tensors_[index].bytes;
}

MutableBytes HostTensors::write(uint32_t index, bool keep) {
  uploads_.noteChange(index);
  if (description(index).role() == fb::HostRole::State) {
    state_.beginWriting();
    return state_.onHost(static_cast<uint32_t>(description(index).store()));
  }
  MutableBytes bytes = blocks_[entryPoint_.hostLayout.blockOf[index]].take(
      expressions_.byteSize(description(index)));
  if (poison_ && !keep)
    fillBytes(bytes, kPoisonByte);
  tensors_[index] = {bytes};
  return bytes;
}

int64_t HostTensors::scalar(uint32_t index) {
  Bytes bytes = fetch(index);
  fb::DType dtype = description(index).dtype();
  if (bytes.size() != elementSize(dtype))
    malformed("tensor ", text(description(index).name()), " is read as a number and is not one");
  auto real = [](double value) { return std::bit_cast<int64_t>(value); };
  switch (dtype) {
  case fb::DType::Bool:
    return readAs<uint8_t>(bytes) != 0 ? 1 : 0;
  case fb::DType::U8:
    return readAs<uint8_t>(bytes);
  case fb::DType::I8:
    return readAs<int8_t>(bytes);
  case fb::DType::I16:
    return readAs<int16_t>(bytes);
  case fb::DType::I32:
    return readAs<int32_t>(bytes);
  case fb::DType::F16:
    return real(decodeHalf(readAs<uint16_t>(bytes)));
  case fb::DType::BF16:
    return real(std::bit_cast<float>(uint32_t{readAs<uint16_t>(bytes)} << 16));
  case fb::DType::F32:
    return real(readAs<float>(bytes));
  case fb::DType::I64:
  case fb::DType::F64:
    break;
  }
  return readAs<int64_t>(bytes);
}

uint64_t HostTensors::scratchBytes() const {
  uint64_t bytes = fetched_.capacity();
  for (const Block &block : blocks_)
    bytes += block.capacity();
  return bytes;
}

void HostTensors::trim() {
  blocks_ = std::vector<Block>(blocks_.size());
  fetched_ = {};
  if (deviceBlocks_)
    deviceBlocks_->trim();
}

void HostTensors::beginCall() {
  for (uint32_t index : temporaries_)
    tensors_[index] = {};
  traffic_ = {};
  uploads_.forget();
}

} // namespace pumice::engine
