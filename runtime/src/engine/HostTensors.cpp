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

HostTensors::HostTensors(const Program &program, const Expressions &expressions, bool poison)
    : program_(program), expressions_(expressions), poison_(poison),
      tensors_(list(program.tables().host_tensors()).size()), blocks_(program.hostPlan.blockCount) {
  for (uint32_t index = 0; index < tensors_.size(); ++index) {
    fb::HostRole role = description(index).role();
    if (role == fb::HostRole::Constant)
      tensors_[index].bytes = program.file.blob(description(index).data());
    else if (role == fb::HostRole::Temporary)
      temporaries_.push_back(index);
    else if (role == fb::HostRole::State)
      state_.push_back(index);
  }
}

Bytes HostTensors::read(uint32_t index) const {
  if (tensors_[index].bytes.size() != expressions_.byteSize(description(index)))
    malformed("tensor ", text(description(index).name()), " is read before it has its size");
  return tensors_[index].bytes;
}

MutableBytes HostTensors::write(uint32_t index, bool keep) {
  MutableBytes bytes =
      blocks_[program_.hostPlan.blockOf[index]].take(expressions_.byteSize(description(index)));
  if (poison_ && !keep && description(index).role() == fb::HostRole::Temporary)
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

  if (const Rows &source = tensors_[index].onDevice;
      source.buffer && tensors_[index].bytes.empty()) {
    if (rows.count * rows.bytes != source.bytes)
      malformed("input ", text(description(index).name()), " does not match its tensor");
    if (rows.pitch != rows.bytes) {
      fillBytes(site, 0);
      buffer->flush(rows.offset, site.size());
    }
    gpu.copier().copy(rows.packedAt(source.buffer, source.offset), rows);
    gpu.copier().finish();
    return;
  }

  Bytes bytes = read(index);
  for (uint64_t row = 0; row < rows.count; ++row) {
    MutableBytes padded = site.subspan(row * rows.pitch, rows.pitch);
    copyBytes(padded.data(), bytes.subspan(row * rows.bytes, rows.bytes));
    fillBytes(padded.subspan(rows.bytes), 0);
  }
  buffer->flush(rows.offset, site.size());
}

void HostTensors::download(GpuInstance &gpu, const fb::Transfer &transfer, bool settled) {
  uint32_t index = transfer.tensor();
  const fb::HostTensor &tensor = description(index);
  auto [buffer, rows] = gpu.locate(transfer, expressions_.byteSize(tensor));
  Bytes site = buffer->mapped().subspan(rows.offset, rows.count * rows.pitch);
  buffer->invalidate(rows.offset, site.size());

  bool staysOnDevice = settled && tensor.role() == fb::HostRole::Temporary;
  if (staysOnDevice && rows.count == 1 && buffer->isCachedOnHost() &&
      rows.offset % elementSize(tensor.dtype()) == 0) {
    tensors_[index].bytes = site.first(rows.bytes);
  } else {
    MutableBytes bytes = write(index);
    for (uint64_t row = 0; row < rows.count; ++row)
      copyBytes(&bytes[row * rows.bytes], site.subspan(row * rows.pitch, rows.bytes));
  }
  tensors_[index].onDevice = staysOnDevice ? rows : Rows();
}

void HostTensors::forgetTemporaries() {
  for (uint32_t index : temporaries_)
    tensors_[index] = {};
}

void HostTensors::resetState() {
  for (uint32_t index : state_)
    copyBytes(write(index).data(), program_.file.blob(description(index).data()));
}

} // namespace pumice::engine
