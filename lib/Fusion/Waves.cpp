#include "Stages.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::planning {
namespace {

/// A kernel that writes this much fills a GPU alone; running it early would only cost memory.
constexpr int64_t kLargeResultBytes = int64_t{1} << 20;

void listOperands(Planner &planner, PlacedKernel &placed) {
  auto operandFor = [&](ValueId tensor) -> Operand & {
    auto found = std::ranges::find(placed.operands, tensor, &Operand::tensor);
    return found != placed.operands.end() ? *found : placed.operands.emplace_back(tensor);
  };
  const Kernel &kernel = placed.kernel;
  std::vector<Scalar> scalars = placed.scalars();
  for (Scalar load : loadsOf(scalars))
    operandFor(load->tensor).reads = true;
  for (const Store &store : kernel.stores)
    operandFor(store.tensor).writes = true;
  if (kernel.kind == KernelKind::Scatter || kernel.kind == KernelKind::Sort) {
    Operand &result = operandFor(kernel.members[0]);
    result.reads = result.writes = true;
  }
  if (std::ranges::none_of(scalars, [](Scalar body) { return contains(body, ScalarOp::Check); }))
    return;
  if (!planner.fused.status) {
    planner.fused.status = planner.graph.add({.name = "status", .dtype = DType::I32});
    planner.constant.push_back(false);
    planner.exported.push_back(true);
    planner.element.push_back(DType::I32);
    planner.orders[*planner.fused.status] = {};
  }
  operandFor(*planner.fused.status).writes = true;
}

/// Puts each kernel in the earliest wave after those that it must follow, and returns the next
/// unused wave.
size_t formWaves(Planner &planner, Step &segment, size_t firstWave) {
  std::map<ValueId, size_t> afterWrite, afterRead;
  size_t newest = firstWave, afterLarge = firstWave;
  for (size_t position : segment.kernels) {
    PlacedKernel &placed = planner.fused.kernels[position];
    size_t wave = firstWave;
    int64_t written = 0;
    for (const Operand &operand : placed.operands) {
      if (operand.tensor == planner.fused.status)
        continue;
      ValueId memory = planner.memoryOf(operand.tensor);
      wave = std::max({wave, afterWrite[memory], operand.writes ? afterRead[memory] : 0});
      if (operand.writes && placed.kernel.kind != KernelKind::Scatter)
        written +=
            typicalValue(product(planner.graph[memory].shape)) * byteSize(planner.element[memory]);
    }
    if (written >= kLargeResultBytes) {
      wave = std::max({wave, newest, afterLarge});
      afterLarge = wave + 1;
    }
    placed.wave = wave;
    newest = std::max(newest, wave);
    for (const Operand &operand : placed.operands) {
      size_t &after = (operand.writes ? afterWrite : afterRead)[planner.memoryOf(operand.tensor)];
      after = std::max(after, wave + 1);
    }
  }
  std::ranges::stable_sort(segment.kernels, {},
                           [&](size_t position) { return planner.fused.kernels[position].wave; });
  return newest + 1;
}

} // namespace

void schedule(Planner &planner) {
  FusedGraph &fused = planner.fused;
  for (PlacedKernel &placed : fused.kernels)
    listOperands(planner, placed);

  std::vector<Step> steps;
  std::set<ValueId> uploaded;
  size_t wave = 0;
  for (Step &step : fused.steps) {
    std::vector<Step> downloads;
    if (step.kind == Step::Kind::Segment)
      wave = formWaves(planner, step, wave);
    for (size_t position : step.kernels) {
      for (const Operand &operand : fused.kernels[position].operands) {
        const Value &value = planner.graph[operand.tensor];
        bool onHost = value.is<prim::Input>() || value.onCpu;
        if (onHost && operand.tensor != fused.status && !planner.constant[operand.tensor] &&
            uploaded.insert(operand.tensor).second)
          steps.push_back({Step::Kind::Upload, operand.tensor});
        if (planner.exported[operand.tensor] && operand.tensor != fused.status)
          downloads.push_back({Step::Kind::Download, operand.tensor});
      }
    }
    steps.push_back(std::move(step));
    steps.insert(steps.end(), downloads.begin(), downloads.end());
  }
  fused.steps = std::move(steps);
}

} // namespace pumice::planning
