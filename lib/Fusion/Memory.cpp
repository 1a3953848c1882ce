#include "Stages.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::planning {
namespace {

/// Host-visible memory is scarce, so a larger dynamic input or output is sized at the call.
constexpr int64_t kLargestPlannedTransfer = int64_t{16} << 20;

bool overlapInTime(const Storage &a, const Storage &b) {
  return a.firstWave <= b.lastWave && b.firstWave <= a.lastWave;
}

/// Never 0, since a binding cannot be empty.
Expr reservedBytes(const Storage &storage) {
  return max(roundUp(storage.bytes, kAlignment), kAlignment);
}

class MemoryPlanner {
public:
  explicit MemoryPlanner(Planner &planner)
      : graph_(planner.graph), fused_(planner.fused), target_(planner.target) {}

  void run() {
    std::vector<ValueId> ids, scratch;
    for (const auto &[id, storage] : fused_.tensors)
      if (!storage.aliasOf)
        ids.push_back(id);
    // In the order of use, so that the weights of one kernel are close enough to share a binding.
    std::ranges::stable_sort(ids, {}, [&](ValueId id) {
      return std::pair(id != fused_.status, fused_.tensors[id].firstWave);
    });
    for (ValueId id : ids) {
      const Storage &storage = fused_.tensors[id];
      if (storage.texture)
        placeInImage(id);
      else if (graph_[id].is<prim::State>() && graph_[id].get<prim::State>().isShared)
        placeAlone(id);
      else if (storage.home == Home::Scratch)
        scratch.push_back(id);
      else if (storage.bytes.constant() || bytesAtBound(storage) <= kLargestPlannedTransfer)
        append(id);
      else
        sizeAtCall(id);
    }
    planScratch(scratch);
    for (auto &[id, storage] : fused_.tensors) {
      if (storage.aliasOf) {
        storage.resource = fused_.tensors[*storage.aliasOf].resource;
        storage.offset = fused_.tensors[*storage.aliasOf].offset;
      }
    }
  }

private:
  bool isFreeFor(const std::vector<ValueId> &tenants, const Storage &storage) const {
    return storage.home == Home::Scratch && std::ranges::all_of(tenants, [&](ValueId tenant) {
             const Storage &other = fused_.tensors.at(tenant);
             return other.home == Home::Scratch && !overlapInTime(other, storage);
           });
  }

  void placeInImage(ValueId id) {
    Storage &storage = fused_.tensors[id];
    std::array<int64_t, 3> extent = storage.texture.value_or(Texture()).extent;
    // Grow the free image that this adds least to, unless a new one would be smaller.
    Image grown{storage.element, extent};
    int64_t leastGrowth = grown.bytes();
    storage.resource = fused_.images.size();
    for (size_t position = 0; position < fused_.images.size(); ++position) {
      Image image = fused_.images[position];
      if (image.element != storage.element || (image.extent[2] == 0) != (extent[2] == 0) ||
          !isFreeFor(image.tensors, storage))
        continue;
      std::ranges::transform(image.extent, extent, image.extent.begin(), std::ranges::max);
      if (int64_t growth = image.bytes() - fused_.images[position].bytes(); growth < leastGrowth) {
        leastGrowth = growth;
        grown = std::move(image);
        storage.resource = position;
      }
    }
    grown.tensors.push_back(id);
    fused_.images.resize(std::max(fused_.images.size(), storage.resource + 1));
    fused_.images[storage.resource] = std::move(grown);
  }

  /// No binding can then span it and a neighbour that another entry point lacks.
  void placeAlone(ValueId id) {
    Storage &storage = fused_.tensors[id];
    storage.resource = fused_.buffers.size();
    fused_.buffers.push_back({storage.home, bytesAtBound(storage), {id}});
  }

  /// After all earlier tensors of its home, starting a new buffer when one is full.
  void append(ValueId id) {
    Storage &storage = fused_.tensors[id];
    int64_t bytes = bytesAtBound(storage);
    auto [open, isFirst] = openBuffers_.try_emplace(storage.home);
    auto &[position, used] = open->second;
    if (isFirst || used + bytes > std::min(target_.largestBuffer(), int64_t{1} << 30)) {
      position = fused_.buffers.size();
      used = 0;
      fused_.buffers.push_back({storage.home});
    }
    storage.resource = position;
    storage.offset = used;
    used += bytes;
    fused_.buffers[position].size = used;
    fused_.buffers[position].tensors.push_back(id);
  }

  /// A buffer that grows during a call loses its contents, so a size that is only known then gets
  /// a buffer of its own.
  void sizeAtCall(ValueId id) {
    Storage &storage = fused_.tensors[id];
    auto found = std::ranges::find_if(fused_.buffers, [&](const Buffer &buffer) {
      return !buffer.size.constant() && !buffer.size->hasDataSymbol &&
             !storage.bytes->hasDataSymbol && isFreeFor(buffer.tensors, storage);
    });
    storage.resource = found - fused_.buffers.begin();
    if (found == fused_.buffers.end())
      fused_.buffers.push_back({storage.home});
    Buffer &buffer = fused_.buffers[storage.resource];
    buffer.size = max(buffer.size, reservedBytes(storage));
    buffer.tensors.push_back(id);
  }

  /// Gives each tensor in turn the lowest offset that is free for its whole life.
  int64_t firstFit(const std::vector<std::pair<int64_t, ValueId>> &sized) {
    std::vector<std::pair<int64_t, const Storage *>> placed;
    int64_t total = 0;
    for (auto [bytes, id] : sized) {
      Storage &storage = fused_.tensors[id];
      std::vector<std::pair<int64_t, int64_t>> taken;
      for (auto [size, other] : placed)
        if (overlapInTime(*other, storage))
          taken.emplace_back(other->offset, other->offset + size);
      std::ranges::sort(taken);
      storage.offset = 0;
      for (auto [begin, end] : taken)
        if (begin < storage.offset + bytes)
          storage.offset = std::max(storage.offset, end);
      total = std::max(total, storage.offset + bytes);
      placed.emplace_back(bytes, &storage);
    }
    return total;
  }

  void planScratch(const std::vector<ValueId> &ids) {
    int64_t limit = std::min(target_.plannedMemoryLimit, target_.largestBuffer());
    std::vector<std::pair<int64_t, ValueId>> sized;
    for (ValueId id : ids)
      sized.emplace_back(bytesAtBound(fused_.tensors[id]), id);
    std::ranges::stable_sort(sized, std::greater(), [](auto entry) { return entry.first; });

    // While the arena would be too large, the largest tensors leave it.
    int64_t total = 0;
    for (int64_t largest = limit;; largest = sized.front().first / 2) {
      std::erase_if(sized, [&](auto entry) {
        if (entry.first <= largest)
          return false;
        fused_.tensors[entry.second].offset = 0;
        sizeAtCall(entry.second);
        return true;
      });
      total = firstFit(sized);
      if (total <= limit)
        break;
    }
    if (sized.empty())
      return;
    Buffer arena{Home::Scratch, total};
    for (auto [bytes, id] : sized) {
      fused_.tensors[id].resource = fused_.buffers.size();
      arena.tensors.push_back(id);
    }
    fused_.buffers.push_back(std::move(arena));
  }

  const Graph &graph_;
  FusedGraph &fused_;
  const Target &target_;
  /// For each home, the buffer being filled and its bytes so far.
  std::map<Home, std::pair<size_t, int64_t>> openBuffers_;
};

} // namespace

int64_t bytesAtBound(const Storage &storage) {
  // A bound need not be tight, and so need not be a multiple of the alignment.
  return upperBound(reservedBytes(storage)).value_or(INT64_MAX) / kAlignment * kAlignment;
}

void planMemory(Planner &planner) { MemoryPlanner(planner).run(); }

} // namespace pumice::planning
