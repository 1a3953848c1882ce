// Saved state is a StateHeader, each state tensor of the host, then each state buffer.
#include "engine/Instance.h"

#include "support/Failure.h"

namespace pumice::engine {
namespace {

constexpr std::array<char, 8> kStateMagic = {'P', 'U', 'M', 'S', 'T', 'A', 'T', 'E'};
constexpr uint64_t kStateVersion = 1;

struct StateHeader {
  std::array<char, 8> magic;
  uint64_t version;
  /// From the program's header. Lowering decides how state is laid out.
  uint64_t programChecksum;
  uint64_t seed;
  uint64_t callCount;
  /// Of the header, with this field taken as zero, and of what follows.
  uint64_t checksum;
};

uint64_t stateChecksum(StateHeader header, Bytes contents) {
  header.checksum = 0;
  return checksum({bytesOf(header), contents});
}

StateHeader readStateHeader(Bytes bytes, uint64_t programChecksum, size_t size) {
  if (bytes.size() < sizeof(StateHeader) || readAs<StateHeader>(bytes).magic != kStateMagic)
    raise(PUMICE_ERROR_FILE, "this is not a state that Pumice saved");
  auto header = readAs<StateHeader>(bytes);
  if (header.version > kStateVersion)
    raise(PUMICE_ERROR_FILE, "the saved state has version ", header.version,
          ", and this runtime reads up to version ", kStateVersion, ". Update the runtime.");
  if (header.checksum != stateChecksum(header, bytes.subspan(sizeof header)))
    raise(PUMICE_ERROR_FILE, "the saved state is damaged: its checksum does not match");
  if (header.programChecksum != programChecksum || bytes.size() != size)
    raise(PUMICE_ERROR_FILE, "the state was saved by another program. Use the program file that "
                             "saved it, or start from a fresh state.");
  return header;
}

} // namespace

void Instance::requireValidState() const {
  if (!stateIsValid_)
    raise(PUMICE_ERROR_INVALID_STATE, "an earlier call failed while it was changing the model's "
                                      "state. Reset the state, or restore a saved one.");
}

void Instance::setSeed(uint64_t seed) {
  options_.seed = seed;
  callCount_ = 0;
}

void Instance::resetState() {
  discardCommands();
  outputs_.release(inputs_);
  stateIsValid_ = false;
  tensors_.resetState();
  if (gpu_)
    gpu_->resetState();
  callCount_ = 0;
  stateIsValid_ = true;
}

size_t Instance::stateSize() const {
  size_t size = sizeof(StateHeader);
  for (uint32_t tensor : tensors_.stateTensors())
    size += tensors_[tensor].bytes.size();
  if (gpu_)
    gpu_->forEachStateBuffer([&](VkBuffer, uint64_t bytes) { size += bytes; });
  return size;
}

void Instance::saveState(MutableBytes bytes) {
  discardCommands();
  requireValidState();
  if (bytes.size() != stateSize())
    raise(PUMICE_ERROR_USAGE, "the state takes ", stateSize(), " bytes, not ", bytes.size());

  size_t position = sizeof(StateHeader);
  auto next = [&](size_t size) {
    return bytes.subspan(std::exchange(position, position + size), size);
  };
  for (uint32_t tensor : tensors_.stateTensors())
    copyBytes(next(tensors_[tensor].bytes.size()).data(), tensors_[tensor].bytes);
  if (gpu_) {
    gpu_->forEachStateBuffer(
        [&](VkBuffer buffer, uint64_t size) { gpu_->copier().read(buffer, 0, next(size)); });
    gpu_->copier().releaseStaging();
  }

  StateHeader header{kStateMagic, kStateVersion, program_->file.header().checksum, options_.seed,
                     callCount_};
  header.checksum = stateChecksum(header, bytes.subspan(sizeof header));
  copyBytes(bytes.data(), bytesOf(header));
}

void Instance::restoreState(Bytes bytes) {
  StateHeader header = readStateHeader(bytes, program_->file.header().checksum, stateSize());
  discardCommands();
  outputs_.release(inputs_);
  stateIsValid_ = false;

  size_t position = sizeof header;
  auto next = [&](size_t size) {
    return bytes.subspan(std::exchange(position, position + size), size);
  };
  for (uint32_t tensor : tensors_.stateTensors()) {
    MutableBytes destination = tensors_.write(tensor);
    copyBytes(destination.data(), next(destination.size()));
  }
  if (gpu_) {
    gpu_->forEachStateBuffer(
        [&](VkBuffer buffer, uint64_t size) { gpu_->copier().write(buffer, 0, next(size)); });
    gpu_->copier().finish();
    gpu_->copier().releaseStaging();
  }
  options_.seed = header.seed;
  callCount_ = header.callCount;
  stateIsValid_ = true;
}

} // namespace pumice::engine
