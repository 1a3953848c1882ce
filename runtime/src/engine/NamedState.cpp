// One tensor of state at a time, and the state of another program.
#include "engine/State.h"

#include "program/Validate.h"
#include "support/Failure.h"

namespace pumice::engine {
namespace {

const fb::Place &placeOf(const fb::NamedTensor &state) { return *state.places()->Get(0); }

std::string describeState(const fb::NamedTensor &state) {
  return message("'", text(state.name()), "' ", describePort(portOf(state)));
}

/// Both are sorted by name, or else they count as different.
void requireSameStates(const NamedTensorList &saved, const NamedTensorList &own) {
  for (uint32_t index = 0; index < std::max(saved.size(), own.size()); ++index) {
    std::string theirs = index < saved.size() ? describeState(*saved[index]) : "nothing more";
    std::string ours = index < own.size() ? describeState(*own[index]) : "nothing more";
    if (theirs != ours)
      raise(PUMICE_ERROR_FILE, "the saved state has ", theirs, " where this program has ", ours,
            ". Start from a fresh state, or set its tensors by name.");
  }
}

} // namespace

std::vector<std::byte> State::describeLayout() const {
  const NamedTensorList &states = list(program_.tables().states());
  if (states.empty())
    return {};
  std::map<uint32_t, uint64_t> starts;
  uint64_t end = 0;
  for (uint32_t index : stores_)
    starts[index] = std::exchange(end, end + store(index).size());

  flatbuffers::FlatBufferBuilder flat;
  std::vector<flatbuffers::Offset<fb::NamedTensor>> described;
  for (const fb::NamedTensor *state : states) {
    const fb::Place &place = placeOf(*state);
    std::vector<int64_t> strides(list(place.strides()).begin(), list(place.strides()).end());
    std::vector<int64_t> shape(list(state->shape()).begin(), list(state->shape()).end());
    std::vector places = {fb::CreatePlaceDirect(flat, 0, starts[place.store()] + place.offset(),
                                                place.size(), place.dtype(), &strides)};
    described.push_back(
        fb::CreateNamedTensorDirect(flat, text(state->name()), state->dtype(), &shape, &places));
  }
  flat.Finish(fb::CreateStateLayoutDirect(flat, &described));
  auto bytes = std::as_bytes(std::span(flat.GetBufferPointer(), flat.GetSize()));
  return {bytes.begin(), bytes.end()};
}

void State::writePlace(const fb::Place &place, Bytes stored) {
  if (store(place.store()).kind() == fb::StoreKind::Host)
    return copyBytes(onHost_[place.store()].data() + place.offset(), stored);
  gpu()->copier().write(*gpu()->buffer(place.store()), place.offset(), stored);
}

void State::writeAlone(const fb::Place &place, Bytes stored) {
  // The other tensors stay as valid as they were.
  bool wasValid = std::exchange(isValid_, false);
  writePlace(place, stored);
  finishWriting();
  isValid_ = wasValid;
}

void State::read(const fb::NamedTensor &state, MutableBytes dense) {
  requireValid();
  if (dense.size() != denseSizeOf(state))
    raise(PUMICE_ERROR_USAGE, "the state ", describeState(state), " takes ", denseSizeOf(state),
          " bytes, not ", dense.size());
  const fb::Place &place = placeOf(state);
  if (store(place.store()).kind() == fb::StoreKind::Host)
    return unpackFrom(place, state, onHost(place.store()).subspan(place.offset()), dense);
  std::vector<std::byte> stored(place.size());
  gpu()->copier().read(*gpu()->buffer(place.store()), place.offset(), stored);
  gpu()->copier().releaseStaging();
  unpackFrom(place, state, stored, dense);
}

void State::write(const fb::NamedTensor &state, Bytes dense) {
  writeAlone(placeOf(state), packInto(placeOf(state), state, dense));
}

void State::reset(const fb::NamedTensor &state) {
  const fb::Place &place = placeOf(state);
  std::vector<std::byte> stored(place.size());
  for (const auto &[offset, bytes] : program_.hostStores.firstState(place.store())) {
    uint64_t begin = std::max(offset, place.offset());
    uint64_t end = std::min(offset + bytes.size(), place.offset() + place.size());
    if (begin < end)
      copyBytes(&stored[begin - place.offset()], bytes.subspan(begin - offset, end - begin));
  }
  writeAlone(place, stored);
}

void State::adoptTensors(Bytes layout, Bytes contents) {
  const NamedTensorList &own = list(program_.tables().states());
  if ((layout.empty() && !contents.empty()) || (own.empty() && !stores_.empty()))
    raise(PUMICE_ERROR_FILE, "a program of format version 1 does not name its state, so its state "
                             "fits only that very file");
  std::vector<std::byte> aligned(layout.begin(), layout.end());
  const NamedTensorList &saved =
      list(aligned.empty() ? nullptr : validStateLayout(aligned, contents.size()).states());
  requireSameStates(saved, own);

  std::vector<std::vector<std::byte>> packed;
  for (uint32_t index = 0; index < own.size(); ++index) {
    const fb::Place &place = placeOf(*saved[index]);
    std::vector<std::byte> dense(denseSizeOf(*own[index]));
    unpackFrom(place, *saved[index], contents.subspan(place.offset()), dense);
    packed.push_back(packInto(placeOf(*own[index]), *own[index], dense));
  }
  beginWriting();
  for (uint32_t index = 0; index < own.size(); ++index)
    writePlace(placeOf(*own[index]), packed[index]);
  finishWriting();
}

} // namespace pumice::engine
