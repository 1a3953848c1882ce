#include "engine/HostTensors.h"

#include "support/Failure.h"

#include <bit>
#include <cmath>

namespace pumice::engine {
namespace {

/// Past this, a copy by the device is faster than reading its memory from the host.
constexpr size_t kLongestSlowRead = 256;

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
      blocks_(entryPoint.hostLayout.blockCount) {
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

Bytes HostTensors::read(uint32_t index) const {
  if (tensors_[index].bytes.size() != expressions_.byteSize(description(index)))
    malformed("tensor ", text(description(index).name()), " is read before it has its size");
  return tensors_[index].bytes;
}

MutableBytes HostTensors::write(uint32_t index, bool keep) {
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

int64_t HostTensors::scalar(uint32_t index) const {
  Bytes bytes = tensors_[index].bytes;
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

void HostTensors::upload(GpuInstance &gpu, const fb::Transfer &transfer) {
  uint32_t index = transfer.tensor();
  auto [buffer, rows] = gpu.locate(transfer, expressions_.byteSize(description(index)));
  if (rows.count == 0)
    return;
  MutableBytes site = buffer->mapped().subspan(rows.offset, rows.count * rows.pitch);

  if (const PictureView *picture = tensors_[index].picture) {
    if (rows.count * rows.bytes != picture->tensorSize())
      malformed("input ", text(description(index).name()), " does not match its tensor");
    gpu.copier().copy(*picture, rows);
    return;
  }
  if (const Rows &source = tensors_[index].onDevice;
      source.buffer && description(index).role() == fb::HostRole::Input) {
    if (rows.count * rows.bytes != source.bytes)
      malformed("input ", text(description(index).name()), " does not match its tensor");
    if (rows.pitch != rows.bytes && !Copier::repacks(rows)) {
      fillBytes(site, 0);
      buffer->flush(rows.offset, site.size());
    }
    gpu.copier().copy(rows.packedAt(source.buffer, source.offset), rows);
    return;
  }

  Bytes bytes = read(index);
  traffic_.uploaded_bytes += bytes.size();
  state_.gpu()->hostCopier().copy(
      {site.data(), rows.pitch, bytes.data(), rows.bytes, rows.bytes, rows.count});
  buffer->flush(rows.offset, site.size());
}

void HostTensors::download(GpuInstance &gpu, const fb::Transfer &transfer, bool settled) {
  uint32_t index = transfer.tensor();
  const fb::HostTensor &tensor = description(index);
  auto [buffer, rows] = gpu.locate(transfer, expressions_.byteSize(tensor));
  bool staysOnDevice = settled && tensor.role() == fb::HostRole::Temporary;
  if (staysOnDevice && tensors_[index].mayStayOnDevice) {
    tensors_[index].onDevice = rows;
    return;
  }

  traffic_.downloaded_bytes += rows.count * rows.bytes;
  Bytes site = buffer->mapped().subspan(rows.offset, rows.count * rows.pitch);
  if (gpu.outputsAreNearDevice() && !buffer->isCachedOnHost() && site.size() > kLongestSlowRead) {
    MutableBytes fetched = fetched_.take(site.size());
    gpu.copier().read(rows.buffer, rows.offset, fetched);
    site = fetched;
  } else {
    buffer->invalidate(rows.offset, site.size());
  }
  if (staysOnDevice && rows.count == 1 && buffer->isCachedOnHost() &&
      rows.offset % elementSize(tensor.dtype()) == 0) {
    tensors_[index].bytes = site.first(rows.bytes);
  } else {
    state_.gpu()->hostCopier().copy(
        {write(index).data(), rows.bytes, site.data(), rows.pitch, rows.bytes, rows.count});
  }
  tensors_[index].onDevice = staysOnDevice ? rows : Rows();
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
}

void HostTensors::beginCall() {
  for (uint32_t index : temporaries_)
    tensors_[index] = {};
  traffic_ = {};
}

} // namespace pumice::engine
