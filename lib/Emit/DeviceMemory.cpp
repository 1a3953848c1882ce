#include "DeviceMemory.h"

#include "pumice/IR/Builder.h"
#include "pumice/Support/Text.h"

#include <algorithm>

namespace pumice {
namespace {

fb::ImageFormat formatOf(DType element) {
  if (element == DType::F32 || element == DType::F16)
    return element == DType::F32 ? fb::ImageFormat::Rgba32Float : fb::ImageFormat::Rgba16Float;
  if (byteSize(element) == 4)
    return fb::ImageFormat::Rgba32Uint;
  return byteSize(element) == 2 ? fb::ImageFormat::Rgba16Uint : fb::ImageFormat::Rgba8Uint;
}

std::vector<int64_t> stridesOf(const Storage &storage, const Shape &shape) {
  std::vector<int64_t> strides(shape.size());
  Shape vectors = vectorShape(storage, shape);
  int64_t stride = 1;
  for (size_t position = storage.order.size(); position-- > 0;) {
    strides[storage.order[position]] = stride;
    stride *=
        vectors[position].constant().value() * (position + 1 == storage.order.size() ? kLanes : 1);
  }
  return strides;
}

} // namespace

std::map<ValueId, ValueId> packWeights(Graph &graph, const FusedGraph &fused) {
  std::map<ValueId, ValueId> packed;
  for (const auto &[id, storage] : fused.tensors) {
    if ((storage.home != Home::Weights && storage.home != Home::State) || storage.aliasOf)
      continue;
    Tensor weight(graph, id);
    Shape shape = vectorShape(storage, weight.shape());
    shape.back() *= kLanes;
    packed[id] = Builder(graph)
                     .map(shape, storage.element,
                          [&](const Index &physical) {
                            Index at(weight.rank());
                            for (size_t position = 0; position < storage.order.size(); ++position)
                              at[storage.order[position]] = physical[position];
                            return storage.order.empty()
                                       ? select(holds(isEqual(physical[0], 0)), weight(at), 0)
                                       : weight.loadOrZero(at);
                          })
                     .id();
  }
  return packed;
}

DeviceMemory::DeviceMemory(ProgramBuilder &builder, const Graph &graph, const FusedGraph &fused,
                           const std::map<ValueId, ValueId> &packed)
    : builder_(builder), graph_(graph), fused_(fused), packed_(packed) {
  for (const PlacedKernel &placed : fused.kernels) {
    for (const Operand &first : placed.operands) {
      const Storage &storage = fused.tensors.at(first.tensor);
      for (const Operand &last : placed.operands)
        if (int64_t end = fused.tensors.at(last.tensor).offset;
            first.binding == last.binding && storage.offset < end)
          sharedBindings_[storage.resource].emplace(storage.offset, end);
    }
  }
  for (const Buffer &buffer : fused.buffers) {
    if (packed.contains(buffer.tensors[0]))
      addStoredBuffer(buffer);
    else
      addBuffer(buffer);
  }
  for (const Image &image : fused.images)
    addImage(image);
}

DeviceMemory::Address DeviceMemory::addressOf(ValueId tensor) const {
  return addresses_.at(fused_.tensors.at(tensor).aliasOf.value_or(tensor));
}

void DeviceMemory::addBuffer(const Buffer &buffer) {
  Offsets<fb::Buffer> &buffers = builder_.device().buffers;
  for (ValueId tensor : buffer.tensors)
    addresses_[tensor] = {static_cast<uint32_t>(buffers.size())};
  buffers.push_back(fb::CreateBuffer(builder_.flat(), static_cast<fb::BufferUsage>(buffer.home),
                                     builder_.expression(buffer.size)));
}

bool DeviceMemory::isBoundWithPrevious(ValueId tensor) const {
  const Storage &storage = fused_.tensors.at(tensor);
  auto spans = sharedBindings_.find(storage.resource);
  return spans != sharedBindings_.end() && std::ranges::any_of(spans->second, [&](auto span) {
           return span.first < storage.offset && storage.offset <= span.second;
         });
}

void DeviceMemory::addStoredBuffer(const Buffer &buffer) {
  std::vector<TensorRun> runs;
  std::vector<int64_t> starts;
  std::vector<size_t> runOf;
  for (size_t position = 0; position < buffer.tensors.size(); ++position) {
    ValueId id = buffer.tensors[position];
    const Storage &storage = fused_.tensors.at(id);
    if (!isBoundWithPrevious(id)) {
      runs.emplace_back();
      starts.push_back(storage.offset);
    }
    runOf.push_back(runs.size() - 1);
    StoredTensor &tensor = runs.back().tensors.emplace_back(
        builder_.storedTensor(id, packed_.at(id), stridesOf(storage, graph_[id].shape)));
    tensor.offset = storage.offset - starts.back();
    int64_t end = position + 1 < buffer.tensors.size()
                      ? fused_.tensors.at(buffer.tensors[position + 1]).offset
                      : buffer.size.constant().value();
    runs.back().size = end - starts.back();
  }

  StoreTable &stores = builder_.stores();
  Offsets<fb::Buffer> &buffers = builder_.device().buffers;
  std::vector<StoreTable::Position> positions = stores.place(fb::StoreKind::Buffer, runs);
  for (size_t position = 0; position < buffer.tensors.size(); ++position) {
    auto [store, offset] = positions[runOf[position]];
    auto [entry, isNew] = bufferOfStore_.try_emplace(store, buffers.size());
    if (isNew)
      buffers.push_back(
          fb::CreateBuffer(builder_.flat(), static_cast<fb::BufferUsage>(buffer.home),
                           builder_.expression(static_cast<int64_t>(stores.sizeOf(store))),
                           static_cast<int32_t>(store)));
    addresses_[buffer.tensors[position]] = {entry->second,
                                            static_cast<int64_t>(offset) - starts[runOf[position]]};
  }
}

void DeviceMemory::addImage(const Image &image) {
  Offsets<fb::Image> &images = builder_.device().images;
  for (ValueId tensor : image.tensors)
    addresses_[tensor] = {static_cast<uint32_t>(images.size())};
  int32_t store = -1;
  if (ValueId first = image.tensors[0];
      packed_.contains(first) && fused_.tensors.at(first).bytes != 0)
    store = static_cast<int32_t>(builder_.stores().placeImage(
        builder_.constantBlob(packed_.at(first)), concat(image.element, " ", join(image.extent))));
  images.push_back(fb::CreateImage(builder_.flat(), formatOf(image.element), image.extent[0],
                                   image.extent[1], image.extent[2], store));
}

} // namespace pumice
