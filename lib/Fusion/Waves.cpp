#include "Context.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

/// A kernel that writes this much fills a GPU alone; running it early would only cost memory.
constexpr int64_t kLargeResultBytes = int64_t{1} << 20;

/// Puts each kernel in the earliest wave after those that it must follow, and returns the next
/// unused wave.
size_t sortIntoWaves(Context &context, Step &segment, size_t firstWave) {
  std::map<ValueId, size_t> afterWrite, afterRead;
  size_t newest = firstWave, afterLarge = firstWave;
  for (size_t position : segment.kernels) {
    PlacedKernel &placed = context.fused.kernels[position];
    size_t wave = firstWave;
    int64_t written = 0;
    for (const Operand &operand : placed.operands) {
      if (operand.tensor == context.fused.status)
        continue;
      ValueId memory = context.memoryOf(operand.tensor);
      wave = std::max({wave, afterWrite[memory], operand.writes ? afterRead[memory] : 0});
      if (operand.writes && placed.kernel.kind != KernelKind::Scatter)
        written += typicalValue(product(context.graph[memory].shape)) *
                   byteSize(context.elementOf(memory));
    }
    if (written >= kLargeResultBytes) {
      wave = std::max({wave, newest, afterLarge});
      afterLarge = wave + 1;
    }
    placed.wave = wave;
    newest = std::max(newest, wave);
    for (const Operand &operand : placed.operands) {
      size_t &after = (operand.writes ? afterWrite : afterRead)[context.memoryOf(operand.tensor)];
      after = std::max(after, wave + 1);
    }
  }
  std::ranges::stable_sort(segment.kernels, {},
                           [&](size_t position) { return context.fused.kernels[position].wave; });
  return newest + 1;
}

} // namespace

void formWaves(Context &context) {
  FusedGraph &fused = context.fused;
  for (const PlacedKernel &placed : fused.kernels)
    if (std::ranges::count(placed.operands, context.status, &Operand::tensor) != 0)
      fused.status = context.status;

  std::vector<Step> steps;
  std::set<ValueId> moved;
  size_t wave = 0;
  for (Step &step : fused.steps) {
    std::vector<Step> downloads;
    if (step.kind == Step::Kind::Segment)
      wave = sortIntoWaves(context, step, wave);
    for (size_t position : step.kernels) {
      for (const Operand &operand : fused.kernels[position].operands) {
        const Value &value = context.graph[operand.tensor];
        bool onHost = value.is<prim::Input>() || value.onCpu;
        if (onHost && operand.tensor != fused.status && !context.constant[operand.tensor] &&
            moved.insert(operand.tensor).second)
          steps.push_back({Step::Kind::Upload, operand.tensor});
        if (context.exported[operand.tensor] && operand.tensor != fused.status &&
            moved.insert(operand.tensor).second)
          downloads.push_back({Step::Kind::Download, operand.tensor});
      }
    }
    steps.push_back(std::move(step));
    steps.insert(steps.end(), downloads.begin(), downloads.end());
  }
  fused.steps = std::move(steps);
}

} // namespace pumice::fusion
