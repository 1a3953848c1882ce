#include "gpu/Recording.h"

#include "support/Failure.h"

namespace pumice::engine {

/// Each is a command of the recording.
constexpr uint64_t kMostRounds = 1 << 22;

VkDispatchIndirectCommand evaluateGrid(const GpuPlan &gpu, const Expressions &expressions,
                                       const fb::Dispatch &dispatch) {
  std::array<uint32_t, 3> grid = gridExpressions(dispatch);
  if (std::ranges::any_of(grid, [&](uint32_t extent) { return expressions.valueOf(extent) == 0; }))
    return {};
  const char *name = dispatchName(gpu.plan(), dispatch);
  auto extent = [&](size_t axis) {
    uint64_t count = expressions.size(grid[axis], "the number of workgroups of", name);
    uint32_t limit = gpu.device().limits().maxComputeWorkGroupCount[axis];
    if (count > limit)
      raise(PUMICE_ERROR_INPUT, "for these inputs ", name, " needs ", count,
            " workgroups, and the device's maxComputeWorkGroupCount[", axis, "] is ", limit,
            ". Call the model with smaller sizes.");
    return static_cast<uint32_t>(count);
  };
  return {extent(0), extent(1), extent(2)};
}

Recording::Recording(const GpuPlan &gpu, const fb::Segment &segment, const Resources &resources,
                     const Expressions &expressions, const pumice_instance_options &options)
    : gpu_(gpu), work_(selectWork(gpu, segment, expressions)),
      descriptors_(gpu, resources, expressions, work_.dispatches), pool_(gpu.device()) {
  size_t count = work_.dispatches.size();
  if (options.profile != 0 && count > 0)
    timestamps_.emplace(gpu.device(), count);
  size_t length =
      options.max_dispatches_per_submission != 0 ? options.max_dispatches_per_submission : count;
  for (size_t begin = 0; begin < count; begin += length)
    recordSubmission(begin, begin + std::min(length, count - begin), gpu.variables(segment),
                     resources.parameters->handle(), expressions);
}

Recording::Work Recording::selectWork(const GpuPlan &gpu, const fb::Segment &segment,
                                      const Expressions &expressions) {
  Work work;
  // What no barrier parts is independent, as the directions of a recurrent layer are, so each round
  // of those runs side by side.
  std::vector<std::pair<const fb::Dispatch *, uint64_t>> together;
  auto addTogether = [&] {
    for (uint32_t round = 0; !together.empty(); ++round) {
      for (const auto &[dispatch, rounds] : together) {
        work.dispatches.push_back(dispatch);
        work.barrierBefore.push_back(dispatch == together.front().first);
        work.rounds.push_back(round);
      }
      std::erase_if(together, [&](const auto &entry) { return entry.second == round + 1; });
    }
  };
  for (const fb::Dispatch *dispatch : list(segment.dispatches())) {
    if (dispatch->barrier_before())
      addTogether();
    if (evaluateGrid(gpu, expressions, *dispatch).x == 0)
      continue;
    const char *name = dispatchName(gpu.plan(), *dispatch);
    uint64_t rounds = dispatch->rounds()
                          ? expressions.size(*dispatch->rounds(), "the number of rounds of", name)
                          : 1;
    if (rounds > kMostRounds)
      raise(PUMICE_ERROR_INPUT, "for these inputs ", name, " takes ", rounds,
            " steps, and one call can take ", kMostRounds,
            ". Call the model with shorter sequences.");
    if (rounds > 0)
      together.emplace_back(dispatch, rounds);
  }
  addTogether();
  return work;
}

void Recording::recordSubmission(size_t begin, size_t end, const SegmentVariables &variables,
                                 VkBuffer parameters, const Expressions &expressions) {
  const Device &device = gpu_.device();
  const DeviceFunctions &vk = device.vk();
  VkCommandBuffer commands = submissions_.emplace_back(pool_.allocate());
  pool_.begin(commands);
  if (timestamps_)
    timestamps_->recordReset(commands, begin, end);
  for (size_t index = begin; index < end; ++index) {
    const fb::Dispatch &dispatch = *work_.dispatches[index];
    recordSetUp(commands, index, index == begin, expressions);
    if (timestamps_)
      timestamps_->recordStart(commands, index);
    if (auto dynamic = variables.grids.find(gridExpressions(dispatch));
        dynamic != variables.grids.end()) {
      vk.CmdDispatchIndirect(commands, parameters, dynamic->second.offset);
    } else {
      VkDispatchIndirectCommand grid = evaluateGrid(gpu_, expressions, dispatch);
      vk.CmdDispatch(commands, grid.x, grid.y, grid.z);
    }
    if (timestamps_)
      timestamps_->recordEnd(commands, index);
  }
  recordBarrier(device, commands, kKernels, kHostReads);
  pool_.end(commands);
}

void Recording::recordSetUp(VkCommandBuffer commands, size_t position, bool isFirst,
                            const Expressions &expressions, uint32_t firstWorkgroup) const {
  const DeviceFunctions &vk = gpu_.device().vk();
  const fb::Dispatch &dispatch = *work_.dispatches[position];
  const Pipeline &pipeline = gpu_.pipelines()[dispatch.kernel()];
  if (!isFirst && (work_.barrierBefore[position] || timestamps_))
    recordBarrier(gpu_.device(), commands, kKernels, kKernels);
  if (isFirst || dispatch.kernel() != work_.dispatches[position - 1]->kernel())
    vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle.get());
  if (VkDescriptorSet set = descriptors_[position]; isFirst || set != descriptors_[position - 1])
    vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                             pipeline.layout->pipeline.get(), 0, 1, &set, 0, nullptr);
  recordPushConstants(commands, position, expressions, firstWorkgroup);
}

double Recording::run(Submitter &submitter, Cancellation &cancellation) const {
  double longest = 0;
  for (VkCommandBuffer commands : submissions_) {
    if (commands != submissions_.front())
      cancellation.check();
    longest = std::max(longest, submitter.run(commands, &cancellation));
  }
  return longest;
}

void Recording::recordPushConstants(VkCommandBuffer commands, size_t position,
                                    const Expressions &expressions, uint32_t firstWorkgroup) const {
  const fb::Dispatch &dispatch = *work_.dispatches[position];
  std::vector<uint32_t> words;
  for (uint32_t expression : list(dispatch.push_constants())) {
    Number value = expressions.valueOf(expression);
    if (!value || *value < INT32_MIN || *value > UINT32_MAX)
      raise(PUMICE_ERROR_INPUT, "for these inputs a size of ", dispatchName(gpu_.plan(), dispatch),
            " does not fit 32 bits. Call the model with smaller sizes.");
    words.push_back(static_cast<uint32_t>(*value));
  }
  if (dispatch.rounds())
    words.push_back(work_.rounds[position]);
  if (gpu_.plan().kernels()->Get(dispatch.kernel())->takes_first_workgroup())
    words.push_back(firstWorkgroup);
  if (!words.empty())
    gpu_.device().vk().CmdPushConstants(
        commands, gpu_.pipelines()[dispatch.kernel()].layout->pipeline.get(),
        VK_SHADER_STAGE_COMPUTE_BIT, 0, static_cast<uint32_t>(words.size() * sizeof(uint32_t)),
        words.data());
}

std::vector<double> Recording::readSeconds() const {
  std::vector<double> seconds;
  for (size_t index = 0; timestamps_ && index < work_.dispatches.size(); ++index)
    seconds.push_back(timestamps_->readSeconds(index));
  return seconds;
}

} // namespace pumice::engine
