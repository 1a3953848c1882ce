#include "program/HostStores.h"

namespace pumice::engine {

HostStores::HostStores(const ProgramFile &file) {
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
    if (parts_[index].empty() && store.size() > 0)
      parts_[index].push_back(
          {0, file.whole(store.pieces()->Get(0)->data(), memory_.emplace_back())});
  }
}

} // namespace pumice::engine
