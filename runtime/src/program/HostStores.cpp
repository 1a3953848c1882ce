#include "program/HostStores.h"

namespace pumice::engine {
namespace {

bool holdsReplaceable(const fb::Program &program, uint32_t store) {
  for (const fb::NamedTensor *weight : list(program.replaceable()))
    for (const fb::Place *place : list(weight->places()))
      if (place->store() == store)
        return true;
  return false;
}

} // namespace

HostStores::HostStores(const ProgramFile &file)
    : replaceable_(list(file.program().stores()).size()) {
  for (const fb::Store *store : list(file.program().stores())) {
    std::vector<Part> &parts = parts_.emplace_back();
    if (!store->is_state())
      continue;
    for (const fb::Piece *piece : list(store->pieces())) {
      file.stream(piece->data(), [&](uint64_t offset, Bytes bytes) {
        if (isAllZeros(bytes))
          return;
        MutableBytes copy = memory_.emplace_back().take(bytes.size());
        copyBytes(copy.data(), bytes);
        parts.push_back({piece->offset() + offset, copy});
      });
    }
  }
}

void HostStores::load(const ProgramFile &file, const fb::Plan &plan) {
  for (const fb::HostTensor *tensor : list(plan.host_tensors())) {
    if (tensor->role() != fb::HostRole::Constant)
      continue;
    auto index = static_cast<uint32_t>(tensor->store());
    const fb::Store &store = *file.program().stores()->Get(index);
    if (!parts_[index].empty() || store.size() == 0)
      continue;
    Block &memory = memory_.emplace_back();
    Bytes bytes = file.whole(store.pieces()->Get(0)->data(), memory);
    if (holdsReplaceable(file.program(), index)) {
      // The bytes may be the application's own.
      replaceable_[index] = memory.take(bytes.size());
      copyBytes(replaceable_[index].data(), bytes);
      bytes = replaceable_[index];
    }
    parts_[index].push_back({0, bytes});
  }
}

uint64_t HostStores::bytesHeld() const {
  uint64_t bytes = 0;
  for (const Block &block : memory_)
    bytes += block.capacity();
  return bytes;
}

} // namespace pumice::engine
