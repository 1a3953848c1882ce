#include "Context.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>
#include <utility>

namespace pumice::fusion {
namespace {

/// Tensors that are placed side by side, as one.
struct Bundle {
  std::vector<ValueId> tensors;
  int64_t bytes = 0;
  size_t firstWave = SIZE_MAX;
  size_t lastWave = 0;
  int64_t offset = 0;
};

template <class Lifetime> bool overlapInTime(const Lifetime &a, const Lifetime &b) {
  return a.firstWave <= b.lastWave && b.firstWave <= a.lastWave;
}

/// Never 0, since a binding cannot be empty.
Expr reservedBytes(const Storage &storage) {
  return max(roundUp(storage.bytes, kAlignment), kAlignment);
}

class MemoryPlanner {
public:
  explicit MemoryPlanner(Context &context)
      : graph_(context.graph), fused_(context.fused), target_(context.target),
        groups_(context.groups) {}

  void run() {
    std::vector<ValueId> ids, scratch, lasting;
    for (const auto &[id, storage] : fused_.tensors)
      if (!storage.aliasOf)
        ids.push_back(id);
    std::ranges::stable_sort(ids, {}, [&](ValueId id) {
      return std::pair(id != fused_.status, fused_.tensors[id].firstWave);
    });
    for (ValueId id : ids) {
      const Storage &storage = fused_.tensors[id];
      if (storage.texture)
        placeInImage(id);
      else if (isSharedState(graph_[id]))
        put({{id}}, addBuffer(storage.home), 0);
      else if (storage.home == Home::Scratch)
        scratch.push_back(id);
      else if (storage.bytes.constant() || bytesAtBound(storage) <= kLargestPlannedTransfer)
        lasting.push_back(id);
      else
        sizeAtCall(id);
    }
    for (const Bundle &bundle : bundlesOf(lasting, true))
      append(bundle);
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

  /// In the order of `ids`: one for each group of tensors that share a binding, or for each tensor.
  std::vector<Bundle> bundlesOf(const std::vector<ValueId> &ids, bool byGroup) const {
    std::vector<Bundle> bundles;
    std::map<ValueId, size_t> positions;
    for (ValueId id : ids) {
      auto [entry, isNew] =
          positions.try_emplace(byGroup ? groups_.groupOf(id) : id, bundles.size());
      Bundle &bundle = isNew ? bundles.emplace_back() : bundles[entry->second];
      const Storage &storage = fused_.tensors.at(id);
      bundle.tensors.push_back(id);
      bundle.bytes += bytesAtBound(storage);
      bundle.firstWave = std::min(bundle.firstWave, storage.firstWave);
      bundle.lastWave = std::max(bundle.lastWave, storage.lastWave);
    }
    return bundles;
  }

  void put(const Bundle &bundle, size_t position, int64_t offset) {
    Buffer &buffer = fused_.buffers[position];
    for (ValueId id : bundle.tensors) {
      Storage &storage = fused_.tensors[id];
      storage.resource = position;
      storage.offset = std::exchange(offset, offset + bytesAtBound(storage));
      buffer.tensors.push_back(id);
    }
    buffer.size = max(buffer.size, offset);
  }

  size_t addBuffer(Home home) {
    fused_.buffers.push_back({home});
    return fused_.buffers.size() - 1;
  }

  /// After all earlier tensors of its home, starting a new buffer when one is full.
  void append(const Bundle &bundle) {
    Home home = fused_.tensors[bundle.tensors[0]].home;
    auto [open, isFirst] = openBuffers_.try_emplace(home);
    auto &[position, used] = open->second;
    if (isFirst || used + bundle.bytes > std::min(target_.largestBuffer(), int64_t{1} << 30)) {
      position = addBuffer(home);
      used = 0;
    }
    put(bundle, position, std::exchange(used, used + bundle.bytes));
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

  /// Gives each bundle in turn the lowest offset that is free for its whole life.
  static int64_t firstFit(std::span<Bundle> bundles) {
    int64_t total = 0;
    for (Bundle &bundle : bundles) {
      std::vector<std::pair<int64_t, int64_t>> taken;
      for (const Bundle &other : std::span(bundles.data(), &bundle))
        if (overlapInTime(other, bundle))
          taken.emplace_back(other.offset, other.offset + other.bytes);
      std::ranges::sort(taken);
      bundle.offset = 0;
      for (auto [begin, end] : taken)
        if (begin < bundle.offset + bundle.bytes)
          bundle.offset = std::max(bundle.offset, end);
      total = std::max(total, bundle.offset + bundle.bytes);
    }
    return total;
  }

  /// Gives offsets to the bundles that stay in the arena, largest first. The others come before
  /// those.
  std::span<Bundle> fillArena(std::vector<Bundle> &bundles) const {
    int64_t limit = std::min(target_.plannedMemoryLimit, target_.largestBuffer());
    std::ranges::stable_sort(bundles, std::greater(), &Bundle::bytes);
    std::span<Bundle> staying = bundles;
    for (int64_t largest = limit;; largest = staying.front().bytes / 2) {
      while (!staying.empty() && staying.front().bytes > largest)
        staying = staying.subspan(1);
      if (firstFit(staying) <= limit)
        return staying;
    }
  }

  /// Whether tensors that were placed one by one happen to lie as their groups need.
  bool keepsGroupsInReach(std::span<const Bundle> all, std::span<const Bundle> staying) const {
    std::map<ValueId, std::vector<const Bundle *>> members;
    for (const Bundle &bundle : all)
      members[groups_.groupOf(bundle.tensors[0])].push_back(&bundle);
    return std::ranges::all_of(members, [&](const auto &group) {
      int64_t begin = INT64_MAX, end = 0;
      for (const Bundle *bundle : group.second) {
        if (group.second.size() == 1)
          return true;
        if (bundle < staying.data())
          return false;
        begin = std::min(begin, bundle->offset);
        end = std::max(end, bundle->offset + bundle->bytes);
      }
      return end - begin <= target_.maxStorageBufferRange;
    });
  }

  void planScratch(const std::vector<ValueId> &ids) {
    std::vector<Bundle> bundles = bundlesOf(ids, false);
    std::span<Bundle> staying = fillArena(bundles);
    if (!keepsGroupsInReach(bundles, staying)) {
      bundles = bundlesOf(ids, true);
      staying = fillArena(bundles);
    }
    for (const Bundle &bundle : std::span(bundles).first(bundles.size() - staying.size())) {
      if (bundle.tensors.size() == 1)
        sizeAtCall(bundle.tensors[0]);
      else
        put(bundle, addBuffer(Home::Scratch), 0);
    }
    if (staying.empty())
      return;
    size_t arena = addBuffer(Home::Scratch);
    for (const Bundle &bundle : staying)
      put(bundle, arena, bundle.offset);
  }

  const Graph &graph_;
  FusedGraph &fused_;
  const Target &target_;
  const BindingGroups &groups_;
  /// For each home, the buffer being filled and its bytes so far.
  std::map<Home, std::pair<size_t, int64_t>> openBuffers_;
};

} // namespace

int64_t bytesAtBound(const Storage &storage) {
  // A bound need not be tight, and so need not be a multiple of the alignment.
  return upperBound(reservedBytes(storage)).value_or(INT64_MAX) / kAlignment * kAlignment;
}

void planMemory(Context &context) { MemoryPlanner(context).run(); }

} // namespace pumice::fusion
