// Saved state is a StateHeader, then each store of state in the program's order. Version 2 goes on
// with a StateLayout and its size in eight bytes.
#include "engine/State.h"

#include "support/Failure.h"

#include <random>

namespace pumice::engine {
namespace {

constexpr std::array<char, 8> kStateMagic = {'P', 'U', 'M', 'S', 'T', 'A', 'T', 'E'};
constexpr uint64_t kStateVersion = 2;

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

struct SavedState {
  StateHeader header;
  Bytes stores;
  /// Empty in version 1.
  Bytes layout;
};

SavedState readSavedState(Bytes bytes) {
  if (bytes.size() < sizeof(StateHeader) || readAs<StateHeader>(bytes).magic != kStateMagic)
    raise(PUMICE_ERROR_FILE, "this is not a state that Pumice saved");
  auto header = readAs<StateHeader>(bytes);
  if (header.version > kStateVersion)
    raise(PUMICE_ERROR_FILE, "the saved state has version ", header.version,
          ", and this runtime reads up to version ", kStateVersion, ". Update the runtime.");
  if (header.checksum != stateChecksum(header, bytes.subspan(sizeof header)))
    raise(PUMICE_ERROR_FILE, "the saved state is damaged: its checksum does not match");
  Bytes rest = bytes.subspan(sizeof header);
  if (header.version == 1)
    return {header, rest, {}};
  uint64_t size = rest.size() < sizeof size ? UINT64_MAX : readAs<uint64_t>(rest.last(sizeof size));
  if (!fitsWithin(sizeof size, size, rest.size()))
    raise(PUMICE_ERROR_FILE, "the saved state is damaged: its layout does not fit it");
  rest = rest.first(rest.size() - sizeof size);
  return {header, rest.first(rest.size() - size), rest.last(size)};
}

bool drawsRandomNumbers(const Program &program) {
  return std::ranges::any_of(program.entryPoints, [](const EntryPoint &entryPoint) {
    return entryPoint.plan().random_key_slot() >= 0;
  });
}

} // namespace

State::State(const Program &program, uint64_t seed)
    : program_(program), onHost_(list(program.tables().stores()).size()), seed_(seed) {
  for (uint32_t index = 0; index < onHost_.size(); ++index) {
    if (!store(index).is_state())
      continue;
    stores_.push_back(index);
    if (store(index).kind() == fb::StoreKind::Host)
      onHost_[index].resize(store(index).size());
  }
  layout_ = describeLayout();
  if (program.device)
    gpu_.emplace(*program.device, program.tables());
  // Otherwise equal states would be saved as different bytes, for no reason.
  if (seed == 0 && drawsRandomNumbers(program))
    drawSeed();
  reset();
}

void State::requireValid() const {
  if (!isValid_)
    raise(PUMICE_ERROR_INVALID_STATE,
          "an earlier call failed or was cancelled while it was changing the model's state. Reset "
          "the state, or restore a saved one.");
}

void State::endCall() {
  isValid_ = true;
  ++callCount_;
}

void State::drawSeed() {
  std::random_device entropy;
  seed_ = std::uniform_int_distribution<uint64_t>()(entropy);
  drawnAt_ = forkCount();
}

int64_t State::randomKey() {
  if (drawnAt_ && *drawnAt_ != forkCount())
    drawSeed();
  return static_cast<int64_t>(checksum({bytesOf(seed_), bytesOf(callCount_)}));
}

void State::setSeed(uint64_t seed) {
  seed_ = seed;
  drawnAt_.reset();
  callCount_ = 0;
}

void State::finishWriting() {
  if (gpu_) {
    gpu_->copier().finish();
    gpu_->copier().releaseStaging();
  }
}

void State::reset() {
  beginWriting();
  for (uint32_t index : stores_) {
    bool isOnHost = store(index).kind() == fb::StoreKind::Host;
    if (isOnHost)
      fillBytes(onHost_[index], 0);
    else
      gpu()->copier().clear(*gpu()->buffer(index));
    for (const auto &[offset, bytes] : program_.hostStores.firstState(index)) {
      if (isOnHost)
        copyBytes(&onHost_[index][offset], bytes);
      else
        gpu()->copier().write(*gpu()->buffer(index), offset, bytes);
    }
  }
  finishWriting();
  callCount_ = 0;
  isValid_ = true;
}

size_t State::savedSize() const {
  size_t size = sizeof(StateHeader) + (layout_.empty() ? 0 : layout_.size() + sizeof(uint64_t));
  for (uint32_t index : stores_)
    size += store(index).size();
  return size;
}

void State::save(MutableBytes bytes) {
  requireValid();
  if (bytes.size() != savedSize())
    raise(PUMICE_ERROR_USAGE, "the state takes ", savedSize(), " bytes, not ", bytes.size());

  size_t position = sizeof(StateHeader);
  for (uint32_t index : stores_) {
    MutableBytes part = bytes.subspan(position, store(index).size());
    position += part.size();
    if (store(index).kind() == fb::StoreKind::Host)
      copyBytes(part.data(), onHost_[index]);
    else
      gpu()->copier().read(*gpu()->buffer(index), 0, part);
  }
  if (gpu_)
    gpu_->copier().releaseStaging();

  if (uint64_t size = layout_.size(); size > 0) {
    copyBytes(&bytes[position], layout_);
    copyBytes(&bytes[position + size], bytesOf(size));
  }

  StateHeader header{kStateMagic, layout_.empty() ? 1 : kStateVersion,
                     program_.file.header().checksum, seed_, callCount_};
  header.checksum = stateChecksum(header, bytes.subspan(sizeof header));
  copyBytes(bytes.data(), bytesOf(header));
}

void State::adopt(Bytes bytes) {
  auto [header, stores, layout] = readSavedState(bytes);
  if (header.programChecksum == program_.file.header().checksum)
    return restore(bytes);
  adoptTensors(layout, stores);
  setSeed(header.seed);
  callCount_ = header.callCount;
  isValid_ = true;
}

void State::restore(Bytes bytes) {
  StateHeader header = readSavedState(bytes).header;
  if (header.programChecksum != program_.file.header().checksum || bytes.size() != savedSize())
    raise(PUMICE_ERROR_FILE, "the state was saved by another program. Use the program file that "
                             "saved it, or ask for it to be taken over: with --other-program, "
                             "other_program=True or pumice_instance_adopt_state.");
  beginWriting();
  size_t position = sizeof(StateHeader);
  for (uint32_t index : stores_) {
    Bytes part = bytes.subspan(position, store(index).size());
    position += part.size();
    if (store(index).kind() == fb::StoreKind::Host)
      copyBytes(onHost_[index].data(), part);
    else
      gpu()->copier().write(*gpu()->buffer(index), 0, part);
  }
  finishWriting();
  setSeed(header.seed);
  callCount_ = header.callCount;
  isValid_ = true;
}

pumice_memory State::memory() const {
  pumice_memory held{gpu_ ? gpu_->stagingBytes() : 0, 0};
  for (uint32_t index : stores_)
    (store(index).kind() == fb::StoreKind::Host ? held.host_bytes : held.device_bytes) +=
        store(index).size();
  return held;
}

} // namespace pumice::engine
