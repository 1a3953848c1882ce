// Each operand has a binding of its own while the target has enough, since that lets drivers treat
// loads as read-only. After that, those of one group share.
#include "Context.h"

#include "pumice/Support/Error.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

class Binder {
public:
  Binder(const Context &context, PlacedKernel &placed)
      : context_(context), fused_(context.fused), target_(context.target), placed_(placed) {}

  void run() {
    int64_t buffers = 0;
    for (size_t operand = 0; operand < placed_.operands.size(); ++operand) {
      groups_.push_back({operand});
      buffers += storageOf(operand).texture ? 0 : 1;
    }
    int64_t images = std::ssize(groups_) - buffers;
    for (; buffers > target_.storageBuffersBeside(images); --buffers)
      mergeClosest();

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
        window.end = std::min({upperBound(max(roundUp(storage.bytes, 16), 16)).value_or(INT64_MAX),
                               bytesAtBound(storage), target_.maxStorageBufferRange});
      }
      Expr begin = storage.offset + window.begin, end = storage.offset + window.end;
      binding.begin = binding.end ? min(binding.begin, begin) : begin;
      binding.end = binding.end ? max(*binding.end, end) : end;
    }
    return binding;
  }

  ValueId groupOf(size_t operand) const {
    return context_.groups.groupOf(context_.memoryOf(placed_.operands[operand].tensor));
  }

  void mergeClosest() {
    std::optional<std::pair<size_t, size_t>> best;
    std::pair<bool, int64_t> bestCost;
    for (size_t a = 0; a < groups_.size(); ++a) {
      for (size_t b = a + 1; b < groups_.size(); ++b) {
        const Storage &left = storageOf(groups_[a][0]), &right = storageOf(groups_[b][0]);
        if (left.texture || right.texture || groupOf(groups_[a][0]) != groupOf(groups_[b][0]))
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
      fail(ErrorKind::Internal, "the operands of a kernel cannot share bindings as was counted");
    auto [a, b] = *best;
    groups_[a].insert(groups_[a].end(), groups_[b].begin(), groups_[b].end());
    groups_.erase(groups_.begin() + static_cast<std::ptrdiff_t>(b));
  }

  const Context &context_;
  const FusedGraph &fused_;
  const Target &target_;
  PlacedKernel &placed_;
  /// The operands of each binding.
  std::vector<std::vector<size_t>> groups_;
};

} // namespace

void assignBindings(Context &context) {
  for (PlacedKernel &placed : context.fused.kernels)
    Binder(context, placed).run();
}

} // namespace pumice::fusion
