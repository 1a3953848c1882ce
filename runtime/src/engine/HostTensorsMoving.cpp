// The steps that move a host tensor: uploads, downloads and copies.
#include "engine/HostTensors.h"

#include "support/Failure.h"

namespace pumice::engine {
namespace {

/// Past this, a copy by the device is faster than reading its memory from the host.
constexpr size_t kLongestSlowRead = 256;

} // namespace

void HostTensors::copyOnDevice(const Rows &from, const Rows &to) {
  if (deviceBlocks_)
    deviceBlocks_->prepareCopy(from.buffer, to.buffer);
  state_.gpu()->copier().copy(from, to);
}

void HostTensors::readFromDevice(uint32_t index, uint64_t start, MutableBytes bytes) {
  const Rows &rows = tensors_[index].onDevice;
  Copier &copier = state_.gpu()->copier();
  copier.order();
  copier.read(rows.buffer, rows.offset + start, bytes);
  traffic_.downloaded_bytes += bytes.size();
}

void HostTensors::uploadFromDevice(uint32_t index, const TransferSite &site) {
  const auto &[buffer, rows] = site;
  const Rows &source = tensors_[index].onDevice;
  if (rows.count * rows.bytes != source.bytes)
    malformed("tensor ", text(description(index).name()), " is uploaded at another size");
  if (uint64_t gap = rows.pitch - rows.bytes; gap != 0 && !Copier::repacks(rows)) {
    for (uint64_t row = 0; row < rows.count; ++row) {
      uint64_t offset = rows.offset + (row * rows.pitch) + rows.bytes;
      fillBytes(buffer->mapped().subspan(offset, gap), 0);
      buffer->flush(offset, gap);
    }
  }
  copyOnDevice(rows.packedAt(source.buffer, source.offset), rows);
}

void HostTensors::upload(GpuInstance &gpu, const fb::Transfer &transfer) {
  uint32_t index = transfer.tensor();
  auto [buffer, rows] = gpu.locate(transfer, expressions_.byteSize(description(index)));
  if (rows.count == 0 ||
      (entryPoint_.hostLayout.hasControlFlow && !uploads_.record(transfer, buffer->size(), rows)))
    return;
  MutableBytes site = buffer->mapped().subspan(rows.offset, rows.count * rows.pitch);

  if (const PictureView *picture = tensors_[index].picture) {
    if (rows.count * rows.bytes != picture->tensorSize())
      malformed("input ", text(description(index).name()), " does not match its tensor");
    gpu.copier().copy(*picture, rows);
    return;
  }
  if (isOnDevice(index)) {
    uploadFromDevice(index, {buffer, rows});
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
  if (uint64_t size = rows.count * rows.bytes; canHold(index, size)) {
    copyOnDevice(rows, rows.packedAt(hold(index, size).buffer, 0));
    return;
  }
  uploads_.noteChange(index);
  bool staysOnDevice =
      settled && tensor.role() == fb::HostRole::Temporary && residence(index) == Residence::Host;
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

void HostTensors::copy(const fb::HostCopy &step) {
  const uint32_t from = step.source(), to = step.destination();
  const char *name = text(description(to).name());
  const bool fromDevice = isOnDevice(from);
  const uint64_t whole = fromDevice ? tensors_[from].onDevice.bytes : tensors_[from].bytes.size();
  const uint64_t size = expressions_.byteSize(description(to));
  const uint64_t length = step.source_row() < 0 ? whole : size;
  // The place of a row, if there is one, in a tensor of `total` bytes.
  auto offsetOf = [&](int32_t row, uint64_t total) {
    uint64_t position = row < 0 ? 0 : expressions_.size(row, "the row of", name);
    if (row >= 0 && length != 0 && position >= total / length)
      malformed("tensor ", name, " is copied through a row that is not there");
    return position * length;
  };
  const uint64_t start = offsetOf(step.source_row(), whole);
  const uint64_t offset = offsetOf(step.destination_row(), size);
  if (step.destination_row() < 0 && length != size)
    malformed("tensor ", name, " is copied from one of another size");
  if (from == to)
    return;

  // Later rows go where the first one went.
  const bool keep = offset != 0;
  if (length == 0 || !canHold(to, size) ||
      !(keep ? isOnDevice(to) : fromDevice || residence(to) == Residence::Device)) {
    Bytes source = fetch(from);
    MutableBytes part = write(to, keep).subspan(offset, length);
    if (source.empty() && fromDevice)
      readFromDevice(from, start, part);
    else
      copyBytes(part.data(), source.subspan(start, length));
    return;
  }

  Rows part{hold(to, size, keep).buffer, offset, 1, length, length};
  if (const Rows &source = tensors_[from].onDevice; fromDevice) {
    copyOnDevice(part.packedAt(source.buffer, source.offset + start), part);
  } else {
    deviceBlocks_->prepareCopy(VK_NULL_HANDLE, part.buffer);
    state_.gpu()->copier().write(part.buffer, offset, tensors_[from].bytes.subspan(start, length));
    traffic_.uploaded_bytes += length;
  }
}

} // namespace pumice::engine
