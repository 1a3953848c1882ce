#include "gpu/GpuInstance.h"

#include "support/Log.h"

namespace pumice::engine {
namespace {

Placement placementFor(fb::BufferUsage usage, bool outputsNearDevice) {
  if (usage == fb::BufferUsage::Input || (usage == fb::BufferUsage::Output && outputsNearDevice))
    return Placement::Upload;
  return usage == fb::BufferUsage::Output ? Placement::Readback : Placement::Device;
}

bool isTransient(const fb::Buffer &buffer) {
  return buffer.usage() != fb::BufferUsage::Weights && buffer.usage() != fb::BufferUsage::State;
}

} // namespace

GpuInstance::GpuInstance(const GpuPlan &gpu, GpuState &state, const Expressions &expressions,
                         const pumice_instance_options &options)
    : gpu_(gpu), expressions_(expressions), options_(options), resources_(gpu.weights()),
      submitter_(state.submitter()), copier_(state.copier()),
      segments_(gpu, resources_, expressions, options) {
  const Device &device = gpu.device();
  if (options.profile != 0 && !device.hasTimestamps())
    raise(PUMICE_ERROR_DEVICE, "the Vulkan device ", device.physical().info().name,
          " has no timestamps, so it cannot profile");

  if (gpu.secondsForEachSubmission() > 0 && options.profile == 0)
    pacer_ = std::make_unique<Pacer>(gpu, expressions, submitter_, options);
  resources_.parameters = std::make_shared<Buffer>(device, gpu.parametersSize(), Placement::Upload);
  for (uint32_t index = 0; index < resources_.buffers.size(); ++index)
    if (const fb::Buffer &buffer = *gpu.plan().buffers()->Get(index);
        buffer.usage() == fb::BufferUsage::State)
      resources_.buffers[index] = state.buffer(static_cast<uint32_t>(buffer.store()));
  growBuffers();
}

void GpuInstance::createImages() {
  for (uint32_t index = 0; index < resources_.images.size(); ++index) {
    if (resources_.images[index])
      continue;
    auto image = std::make_shared<Image>(gpu_.device(), *gpu_.plan().images()->Get(index));
    copier_.initialize(*image, {});
    copier_.finish();
    resources_.images[index] = std::move(image);
  }
}

uint64_t GpuInstance::scratchBytes() const {
  uint64_t bytes = resources_.parameters->size();
  for (uint32_t index = 0; index < resources_.buffers.size(); ++index)
    if (resources_.buffers[index] && isTransient(*gpu_.plan().buffers()->Get(index)))
      bytes += resources_.buffers[index]->size();
  for (const std::shared_ptr<const Image> &image : resources_.images)
    if (image && !isWeight(image->description()))
      bytes += imageSize(image->description());
  return bytes;
}

void GpuInstance::trim() {
  segments_.dropRecordings();
  grownVersion_ = 0;
  for (uint32_t index = 0; index < resources_.buffers.size(); ++index)
    if (isTransient(*gpu_.plan().buffers()->Get(index)))
      resources_.buffers[index].reset();
  for (std::shared_ptr<const Image> &image : resources_.images)
    if (image && !isWeight(image->description()))
      image.reset();
}

uint64_t GpuInstance::neededSize(const fb::Buffer &buffer) const {
  return static_cast<uint64_t>(
      std::max<int64_t>(expressions_.valueOf(buffer.size()).value_or(0), 0));
}

void GpuInstance::growBuffers() {
  if (grownVersion_ == expressions_.version())
    return;
  for (uint32_t index = 0; index < resources_.buffers.size(); ++index) {
    const fb::Buffer &description = *gpu_.plan().buffers()->Get(index);
    std::shared_ptr<const Buffer> &buffer = resources_.buffers[index];
    uint64_t needed = neededSize(description);
    if (buffer && needed <= buffer->size())
      continue;

    uint64_t limit = gpu_.device().physical().largestBuffer();
    if (needed > limit)
      raise(PUMICE_ERROR_OUT_OF_MEMORY, "for these inputs a buffer needs ", needed,
            " bytes, and the device's maxMemoryAllocationSize or maxBufferSize is ", limit,
            ". Call the model with smaller sizes.");
    if (buffer)
      logMessage(PUMICE_LOG_DEBUG, "a buffer of ", buffer->size(), " bytes grows to hold ", needed);
    // Headroom, so that sizes that creep up do not allocate and record at each call.
    uint64_t roomy = buffer ? buffer->size() + (buffer->size() / 2) : 0;
    copier_.finish();
    segments_.dropRecordings();
    buffer.reset();
    buffer =
        std::make_shared<Buffer>(gpu_.device(), roomy > needed && roomy < limit ? roomy : needed,
                                 placementFor(description.usage(), outputsNearDevice_));
    if (options_.poison != 0 && isTransient(description)) {
      copier_.poison(*buffer);
      copier_.finish();
    }
  }
  createImages();
  grownVersion_ = expressions_.version();
}

void GpuInstance::poison() {
  for (uint32_t index = 0; index < resources_.buffers.size(); ++index)
    if (resources_.buffers[index] && isTransient(*gpu_.plan().buffers()->Get(index)))
      copier_.poison(*resources_.buffers[index]);
  for (const std::shared_ptr<const Image> &image : resources_.images)
    if (image && !isWeight(image->description()))
      copier_.poison(*image);
  copier_.finish();
}

void GpuInstance::beginCall(bool outputsNearDevice) {
  longestSubmission_ = 0;
  if (outputsNearDevice == std::exchange(outputsNearDevice_, outputsNearDevice))
    return;
  segments_.dropRecordings();
  grownVersion_ = 0;
  for (uint32_t index = 0; index < resources_.buffers.size(); ++index)
    if (gpu_.plan().buffers()->Get(index)->usage() == fb::BufferUsage::Output)
      resources_.buffers[index].reset();
}

TransferSite GpuInstance::locate(const fb::Transfer &transfer, uint64_t size) {
  growBuffers();
  const Buffer &buffer = *resources_.buffers[transfer.buffer()];
  Rows rows{buffer.handle()};
  if (size == 0)
    return {&buffer, rows};

  const char *name = text(gpu_.plan().host_tensors()->Get(transfer.tensor())->name());
  rows.offset = expressions_.size(transfer.offset(), "the offset of tensor", name);
  rows.bytes = expressions_.size(transfer.row_bytes(), "a row of tensor", name);
  rows.pitch = expressions_.size(transfer.row_pitch(), "a row of tensor", name);
  if (rows.bytes == 0 || size % rows.bytes != 0 || rows.pitch < rows.bytes)
    malformed("tensor ", name, " does not divide into its rows");
  rows.count = size / rows.bytes;
  if (rows.offset > buffer.size() || rows.count > (buffer.size() - rows.offset) / rows.pitch)
    malformed("tensor ", name, " does not fit its buffer");
  if (rows.pitch == rows.bytes)
    rows = {rows.buffer, rows.offset, 1, size, size};
  return {&buffer, rows};
}

const Recording &GpuInstance::prepare(const fb::Segment &segment) {
  growBuffers();
  status_ = segment.status();
  takeStatus();
  return segments_.prepare(segment);
}

std::optional<uint32_t> GpuInstance::run(const Recording &recording, Cancellation &cancellation) {
  // The pacer's budget has no room for copies.
  if (pacer_ || recording.dispatches().empty())
    copier_.finish();
  else
    copier_.finishWithNextRun();
  double longest =
      pacer_ ? pacer_->run(recording, cancellation) : recording.run(submitter_, cancellation);
  longestSubmission_ = std::max(longestSubmission_, longest);
  uint32_t status = takeStatus();
  return status != 0 ? std::optional(status - 1) : std::nullopt;
}

uint32_t GpuInstance::takeStatus() {
  if (!status_)
    return 0;
  const Buffer &buffer = *resources_.buffers[status_->buffer()];
  if (!fitsWithin(status_->offset(), sizeof(uint32_t), buffer.size()))
    malformed("its status word lies outside its buffer");
  MutableBytes bytes = buffer.mapped().subspan(status_->offset(), sizeof(uint32_t));
  buffer.invalidate(status_->offset(), bytes.size());
  auto word = readAs<uint32_t>(bytes);
  if (word != 0) {
    fillBytes(bytes, 0);
    buffer.flush(status_->offset(), bytes.size());
  }
  return word;
}

} // namespace pumice::engine
