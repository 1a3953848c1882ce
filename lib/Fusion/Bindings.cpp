// Each operand has a binding of its own while the target has enough, since that lets drivers treat
// loads as read-only. After that, neighbours in one buffer share.
#include "Stages.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::planning {
namespace {

/// Push constants other than the operands' displacements: the ranges of positions.
constexpr int64_t kRangeWords = 6;

class Binder {
public:
  Binder(const Planner &planner, PlacedKernel &placed)
      : fused_(planner.fused), target_(planner.target), placed_(placed) {}

  bool run() {
    int64_t buffers = 0;
    for (size_t operand = 0; operand < placed_.operands.size(); ++operand) {
      groups_.push_back({operand});
      buffers += storageOf(operand).texture ? 0 : 1;
    }
    int64_t images = std::ssize(groups_) - buffers;
    for (; buffers > target_.storageBuffersBeside(images); --buffers)
      if (!mergeClosest())
        return false;

    for (size_t binding = 0; binding < groups_.size(); ++binding) {
      for (Launch &launch : placed_.launches) {
        launch.bindings.push_back(bindingOf(groups_[binding], launch));
        for (size_t operand : groups_[binding]) {
          placed_.operands[operand].binding = binding;
          placed_.operands[operand].displaced |=
              launch.bindings.back().begin != storageOf(operand).offset;
        }
      }
    }
    return std::ranges::count(placed_.operands, true, &Operand::displaced) + kRangeWords <=
           target_.maxPushConstantsSize / 4;
  }

private:
  const Storage &storageOf(size_t operand) const {
    return fused_.tensors.at(placed_.operands[operand].tensor);
  }

  Binding bindingOf(const std::vector<size_t> &group, const Launch &launch) const {
    const Storage &first = storageOf(group[0]);
    Binding binding{.isImage = first.texture.has_value(), .resource = first.resource};
    for (size_t operand : group)
      binding.writes |= placed_.operands[operand].writes;
    if (binding.isImage)
      return binding;

    for (size_t operand : group) {
      const Storage &storage = storageOf(operand);
      Span window = launch.windows[operand];
      // A whole tensor is bound at its largest, so that a change of size needs no new recording.
      if (window.begin == 0 && window.end == storage.bytes) {
        if (!fused_.buffers[storage.resource].size.constant())
          return binding;
        window.end = std::min({upperBound(max(roundUp(storage.bytes, 16), 16)).value_or(0),
                               bytesAtBound(storage), target_.maxStorageBufferRange});
      }
      Expr begin = storage.offset + window.begin, end = storage.offset + window.end;
      binding.begin = binding.end ? min(binding.begin, begin) : begin;
      binding.end = binding.end ? max(*binding.end, end) : end;
    }
    return binding;
  }

  bool mergeClosest() {
    std::optional<std::pair<size_t, size_t>> best;
    std::pair<bool, int64_t> bestCost;
    for (size_t a = 0; a < groups_.size(); ++a) {
      for (size_t b = a + 1; b < groups_.size(); ++b) {
        const Storage &left = storageOf(groups_[a][0]), &right = storageOf(groups_[b][0]);
        if (left.texture || right.texture || left.resource != right.resource)
          continue;
        std::vector<size_t> both = groups_[a];
        both.insert(both.end(), groups_[b].begin(), groups_[b].end());
        std::pair<bool, int64_t> cost;
        for (const Launch &launch : placed_.launches) {
          Binding binding = bindingOf(both, launch);
          std::optional<int64_t> size =
              binding.end ? upperBound(*binding.end - binding.begin) : std::nullopt;
          cost = {binding.writes, std::max(cost.second, size.value_or(INT64_MAX))};
        }
        if (cost.second <= target_.maxStorageBufferRange && (!best || cost < bestCost)) {
          best = {a, b};
          bestCost = cost;
        }
      }
    }
    if (!best)
      return false;
    auto [a, b] = *best;
    groups_[a].insert(groups_[a].end(), groups_[b].begin(), groups_[b].end());
    groups_.erase(groups_.begin() + static_cast<std::ptrdiff_t>(b));
    return true;
  }

  const FusedGraph &fused_;
  const Target &target_;
  PlacedKernel &placed_;
  /// The operands of each binding.
  std::vector<std::vector<size_t>> groups_;
};

} // namespace

void assignBindings(Planner &planner) {
  for (size_t position = 0; position < planner.fused.kernels.size(); ++position) {
    bool stuck = std::ranges::count(planner.obstacles, position, &Obstacle::kernel) > 0;
    if (!stuck && !Binder(planner, planner.fused.kernels[position]).run())
      planner.obstacles.push_back({position});
  }
}

} // namespace pumice::planning
