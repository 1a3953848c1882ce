#include "pumice/Emit/StoreTable.h"

#include "pumice/Cpu/KernelEncoder.h"
#include "pumice/Support/Error.h"
#include "pumice/format/container.h"

#include <algorithm>
#include <llvm/Support/MathExtras.h>

namespace pumice {

/// Debug names are a tenth of a module, and no driver needs them.
static std::vector<uint32_t> withoutNames(std::span<const uint32_t> spirv) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kOpSource = 3, kOpMemberName = 6;
  std::vector<uint32_t> kept(spirv.begin(), spirv.begin() + kHeaderWords);
  for (spirv = spirv.subspan(kHeaderWords); !spirv.empty(); spirv = spirv.subspan(spirv[0] >> 16))
    if (uint32_t opcode = spirv[0] & 0xffff; opcode < kOpSource || opcode > kOpMemberName)
      std::ranges::copy(spirv.first(spirv[0] >> 16), std::back_inserter(kept));
  return kept;
}

fb::Blob StoreTable::constantBlob(const Graph &graph,
                                  const std::shared_ptr<ConstantEvaluator> &evaluator, ValueId id) {
  auto size = static_cast<uint64_t>(constantByteSize(graph[id]));
  std::string identity;
  BlobProducer produce;
  if (size <= kSmallConstantBytes) {
    std::vector<std::byte> bytes = evaluator->evaluate(id);
    identity = "bytes " + std::string(reinterpret_cast<const char *>(bytes.data()), bytes.size());
    produce = [bytes = std::move(bytes)](const ByteSink &sink) { sink(bytes); };
  } else {
    identity = identities_.of(graph, id);
    produce = [evaluator, id](const ByteSink &sink) { evaluator->stream(id, sink); };
  }
  auto [entry, isNew] = blobOf_.try_emplace(std::move(identity));
  if (isNew) {
    uint64_t end = blobs_.empty() ? 0 : blobs_.back().offset + blobs_.back().size;
    blobs_.push_back({llvm::alignTo(end, format::kDataAlignment), size, std::move(produce)});
    entry->second = {blobs_.back().offset, size};
  }
  return entry->second;
}

StoreTable::WeightKey StoreTable::keyOf(fb::StoreKind kind, const StoredTensor &tensor) {
  const std::optional<StoredTensor::Named> &named = tensor.replaceable;
  return {kind, tensor.data.value_or(fb::Blob()).offset(), tensor.size,
          named ? concat(named->name, " ", named->element, " ", join(named->strides)) : ""};
}

std::optional<StoreTable::Position> StoreTable::findWeights(fb::StoreKind kind,
                                                            const TensorRun &run) const {
  auto placesOf = [&](const StoredTensor &tensor) {
    auto found = weights_.find(keyOf(kind, tensor));
    return found == weights_.end() ? nullptr : &found->second;
  };
  if (!std::ranges::all_of(run.tensors, placesOf))
    return std::nullopt;
  for (auto [store, start] : *placesOf(run.tensors.front())) {
    Position position{store, start};
    if (std::ranges::all_of(run.tensors, [&](const StoredTensor &tensor) {
          return placesOf(tensor)->contains({position.store, position.offset + tensor.offset});
        }))
      return position;
  }
  return std::nullopt;
}

std::optional<StoreTable::Position> StoreTable::findState(fb::StoreKind kind,
                                                          const TensorRun &run) const {
  auto placed = [&](const StoredTensor &tensor) {
    auto found = states_.find(tensor.state.value().name);
    return found == states_.end() ? nullptr : &found->second;
  };
  if (std::ranges::none_of(run.tensors, placed))
    return std::nullopt;
  const PlacedTensor *first = placed(run.tensors.front());
  for (const StoredTensor &tensor : run.tensors) {
    const PlacedTensor *earlier = placed(tensor);
    invariant(earlier && earlier->tensor.state == tensor.state &&
                  stores_[earlier->position.store].kind == kind &&
                  earlier->position.store == first->position.store &&
                  earlier->position.offset == first->position.offset + tensor.offset,
              "the state '", tensor.state.value().name, "' is laid out in two ways");
  }
  return first->position;
}

std::vector<StoreTable::Position> StoreTable::place(fb::StoreKind kind,
                                                    std::span<const TensorRun> runs) {
  bool isState = runs.front().tensors.front().state.has_value();
  auto index = static_cast<uint32_t>(stores_.size());
  Store added{kind, isState};
  // Equal weights among these runs stay apart, so that another plan that binds them in other groups
  // still finds each group.
  std::vector<Position> positions;
  for (const TensorRun &run : runs) {
    std::optional<Position> found = isState ? findState(kind, run) : findWeights(kind, run);
    positions.push_back(found.value_or(Position{index, added.size}));
    added.size += found ? 0 : run.size;
  }

  bool isUsed = false;
  for (size_t number = 0; number < runs.size(); ++number) {
    if (positions[number].store != index)
      continue;
    isUsed = true;
    for (const StoredTensor &tensor : runs[number].tensors) {
      uint64_t offset = positions[number].offset + tensor.offset;
      if (tensor.data)
        added.pieces.emplace_back(offset, *tensor.data);
      if (tensor.state)
        states_.emplace(tensor.state->name, PlacedTensor{tensor, {index, offset}});
      else
        weights_[keyOf(kind, tensor)].emplace(index, offset);
      if (tensor.replaceable)
        replaceable_[tensor.replaceable->name].push_back({tensor, {index, offset}});
    }
  }
  if (isUsed)
    stores_.push_back(std::move(added));
  return positions;
}

uint32_t StoreTable::placeImage(const fb::Blob &texels, const std::string &form) {
  auto [entry, isNew] = images_.try_emplace({texels.offset(), form}, stores_.size());
  if (isNew)
    stores_.push_back({fb::StoreKind::Image, false, texels.size(), {fb::Piece(0, texels)}});
  return entry->second;
}

flatbuffers::Offset<flatbuffers::Vector<uint32_t>>
StoreTable::sharedSpirv(flatbuffers::FlatBufferBuilder &flat, const std::vector<uint32_t> &words) {
  auto [entry, isNew] = spirv_.try_emplace(words);
  if (isNew)
    entry->second = flat.CreateVector(withoutNames(words));
  return entry->second;
}

Offsets<fb::Store> StoreTable::encodeStores(flatbuffers::FlatBufferBuilder &flat) const {
  Offsets<fb::Store> stores;
  for (const Store &store : stores_)
    stores.push_back(
        fb::CreateStoreDirect(flat, store.kind, store.isState, store.size, &store.pieces));
  return stores;
}

flatbuffers::Offset<fb::Place> StoreTable::encodePlace(flatbuffers::FlatBufferBuilder &flat,
                                                       const PlacedTensor &placed,
                                                       const StoredTensor::Named &form) {
  return fb::CreatePlaceDirect(flat, placed.position.store, placed.position.offset,
                               placed.tensor.size, encoded(form.element), &form.strides);
}

Offsets<fb::NamedTensor> StoreTable::encodeStates(flatbuffers::FlatBufferBuilder &flat) const {
  Offsets<fb::NamedTensor> states;
  for (const auto &[name, placed] : states_) {
    const StoredTensor::Named &state = placed.tensor.state.value();
    Offsets<fb::Place> places = {encodePlace(flat, placed, state)};
    states.push_back(fb::CreateNamedTensorDirect(flat, name.c_str(), encoded(state.dtype),
                                                 &state.shape, &places));
  }
  return states;
}

Offsets<fb::NamedTensor> StoreTable::encodeReplaceable(flatbuffers::FlatBufferBuilder &flat,
                                                       bool usesHalves) const {
  Offsets<fb::NamedTensor> weights;
  for (const auto &[name, copies] : replaceable_) {
    const StoredTensor::Named &first = copies.front().tensor.replaceable.value();
    Offsets<fb::Place> places;
    bool mayBeNarrowed = false;
    for (const PlacedTensor &placed : copies) {
      const StoredTensor::Named &form = placed.tensor.replaceable.value();
      if (form.dtype != first.dtype || form.shape != first.shape)
        fail(ErrorKind::BadInput, "the replaceable weight '", name,
             "' has another shape or dtype in each of two models; give them different names");
      places.push_back(encodePlace(flat, placed, form));
      mayBeNarrowed = mayBeNarrowed || (usesHalves && !placed.tensor.keepsPrecision);
    }
    weights.push_back(fb::CreateNamedTensorDirect(flat, name.c_str(), encoded(first.dtype),
                                                  &first.shape, &places, mayBeNarrowed));
  }
  return weights;
}

} // namespace pumice
