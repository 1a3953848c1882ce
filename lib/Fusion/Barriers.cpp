// Barriers come from bytes, not from tensors, since reusing memory makes hazards of its own.
#include "Context.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

struct Touch {
  bool isImage;
  size_t resource;
  int64_t begin;
  int64_t end;
  bool writes;

  bool conflictsWith(const Touch &other) const {
    return isImage == other.isImage && resource == other.resource && (writes || other.writes) &&
           (isImage || (begin < other.end && other.begin < end));
  }
};

std::vector<Touch> touchesOf(const FusedGraph &fused, const PlacedKernel &placed,
                             const Launch &launch) {
  std::vector<Touch> touches;
  for (size_t position = 0; position < placed.operands.size(); ++position) {
    const Operand &operand = placed.operands[position];
    // Any failing invocation may win the status word.
    if (operand.tensor == fused.status)
      continue;
    const Storage &storage = fused.tensors.at(operand.tensor);
    Span window = launch.windows[position];
    touches.push_back({storage.texture.has_value(), storage.resource,
                       (storage.offset + window.begin).range().lower,
                       upperBound(storage.offset + window.end).value_or(INT64_MAX),
                       operand.writes});
  }
  return touches;
}

} // namespace

void placeBarriers(Context &context) {
  FusedGraph &fused = context.fused;
  for (const Step &step : fused.steps) {
    std::vector<Touch> sinceBarrier;
    for (size_t position : step.kernels) {
      PlacedKernel &placed = fused.kernels[position];
      for (Launch &launch : placed.launches) {
        std::vector<Touch> touches = touchesOf(fused, placed, launch);
        launch.barrierBefore = std::ranges::any_of(touches, [&](const Touch &touch) {
          return std::ranges::any_of(
              sinceBarrier, [&](const Touch &earlier) { return touch.conflictsWith(earlier); });
        });
        if (launch.barrierBefore)
          sinceBarrier.clear();
        sinceBarrier.insert(sinceBarrier.end(), touches.begin(), touches.end());
      }
    }
  }
}

} // namespace pumice::fusion
