#include "gpu/GpuProgram.h"

#include "gpu/Copier.h"
#include "gpu/Requirements.h"

namespace pumice::engine {

std::array<uint32_t, 3> gridExpressions(const fb::Dispatch &dispatch) {
  const auto &grid = *dispatch.grid();
  return {grid[0], grid[1], grid[2]};
}

GpuProgram::GpuProgram(const ProgramFile &file, const LoadOptions &options)
    : file_(file), device_(program(), options.device, options.vulkan),
      pipelines_(device_, program(), options.pipelineCache),
      parametersSize_(uniformsSize(program())) {
  Expressions constants(program());
  uploadWeights(constants);
  forEachSegment(program(), [&](const fb::Segment &segment) { planSegment(segment, constants); });
}

void GpuProgram::uploadWeights(const Expressions &constants) {
  Submitter submitter(device_);
  Copier copier(device_, submitter);
  for (const fb::Buffer *description : list(program().buffers())) {
    std::shared_ptr<const Buffer> &buffer = weights_.buffers.emplace_back();
    if (description->usage() != fb::BufferUsage::Weights)
      continue;
    buffer = std::make_shared<Buffer>(device_, constants.size(description->size(), "a buffer"),
                                      Placement::Device);
    copier.initialize(*buffer, file_.blob(description->data()));
  }
  for (const fb::Image *description : list(program().images())) {
    std::shared_ptr<const Image> &image = weights_.images.emplace_back();
    if (!description->data())
      continue;
    image = std::make_shared<Image>(device_, *description);
    copier.initialize(*image, file_.blob(description->data()));
  }
  copier.finish();
}

void GpuProgram::planSegment(const fb::Segment &segment, const Expressions &constants) {
  auto [entry, isNew] = plans_.try_emplace(&segment, SegmentPlan{.index = plans_.size()});
  if (!isNew)
    return;
  SegmentPlan &plan = entry->second;
  auto isDynamic = [&](uint32_t expression) { return constants.isDynamic(expression); };
  std::set<uint32_t> recorded;
  for (const fb::Dispatch *dispatch : list(segment.dispatches())) {
    const auto &kinds = list(program().kernels()->Get(dispatch->kernel())->bindings());
    for (uint32_t index = 0; index < kinds.size(); ++index) {
      const fb::Binding &binding = *dispatch->bindings()->Get(index);
      if (kinds[index] == fb::BindingKind::StorageBuffer)
        recorded.insert({binding.offset(), binding.size()});
    }
    for (uint32_t word : list(dispatch->push_constants()))
      recorded.insert(word);

    std::array<uint32_t, 3> grid = gridExpressions(*dispatch);
    if (std::ranges::any_of(grid, isDynamic) &&
        plan.grids.try_emplace(grid, SegmentPlan::Grid{dispatch, parametersSize_}).second)
      parametersSize_ += sizeof(VkDispatchIndirectCommand);
  }
  std::ranges::copy_if(recorded, std::back_inserter(plan.recorded), isDynamic);
}

} // namespace pumice::engine
