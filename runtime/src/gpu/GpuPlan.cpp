#include "gpu/GpuPlan.h"

#include "gpu/Requirements.h"

namespace pumice::engine {

std::array<uint32_t, 3> gridExpressions(const fb::Dispatch &dispatch) {
  const auto &grid = *dispatch.grid();
  return {grid[0], grid[1], grid[2]};
}

GpuPlan::GpuPlan(const Device &device, const fb::Plan &plan, Resources weights,
                 const std::string &cachePath, uint32_t budgetMicroseconds)
    : device_(device), plan_(plan),
      budgetMicroseconds_(budgetMicroseconds == 0 && plan.requirements()
                              ? plan.requirements()->submission_microseconds()
                              : budgetMicroseconds),
      pipelines_(device, plan, cachePath, /*areSliced=*/budgetMicroseconds_ != 0),
      weights_(std::move(weights)), parametersSize_(uniformsSize(plan)) {
  Expressions constants(plan);
  forEachSegment(plan, [&](const fb::Segment &segment) { findVariables(segment, constants); });
}

void GpuPlan::findVariables(const fb::Segment &segment, const Expressions &constants) {
  auto [entry, isNew] =
      segments_.try_emplace(&segment, SegmentVariables{.index = segments_.size()});
  if (!isNew)
    return;
  SegmentVariables &variables = entry->second;
  auto isDynamic = [&](uint32_t expression) { return constants.isDynamic(expression); };
  std::set<uint32_t> recorded;
  for (const fb::Dispatch *dispatch : list(segment.dispatches())) {
    const auto &kinds = list(plan_.kernels()->Get(dispatch->kernel())->bindings());
    for (uint32_t index = 0; index < kinds.size(); ++index) {
      const fb::Binding &binding = *dispatch->bindings()->Get(index);
      if (kinds[index] == fb::BindingKind::StorageBuffer)
        recorded.insert({binding.offset(), binding.size()});
    }
    for (uint32_t word : list(dispatch->push_constants()))
      recorded.insert(word);
    if (flatbuffers::Optional<uint32_t> rounds = dispatch->rounds())
      recorded.insert(*rounds);

    std::array<uint32_t, 3> grid = gridExpressions(*dispatch);
    if (std::ranges::any_of(grid, isDynamic) &&
        variables.grids.try_emplace(grid, SegmentVariables::Grid{dispatch, parametersSize_}).second)
      parametersSize_ += sizeof(VkDispatchIndirectCommand);
  }
  std::ranges::copy_if(recorded, std::back_inserter(variables.recorded), isDynamic);
}

} // namespace pumice::engine
