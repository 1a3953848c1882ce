#pragma once

#include "gpu/Commands.h"
#include "gpu/Descriptors.h"
#include "gpu/Timestamps.h"

namespace pumice::engine {

/// A dispatch's workgroups at this call, within the device's limits. All zero if there are none.
VkDispatchIndirectCommand evaluateGrid(const GpuPlan &gpu, const Expressions &expressions,
                                       const fb::Dispatch &dispatch);

/// A segment's commands, which serve every call with the same bindings, push constants and empty
/// grids.
class Recording {
public:
  Recording(const GpuPlan &gpu, const fb::Segment &segment, const Resources &resources,
            const Expressions &expressions, const pumice_instance_options &options);

  /// Gives the seconds of the longest submission.
  double run(Submitter &submitter, Cancellation &cancellation) const;
  /// Records all that precedes a dispatch. Unless it is the first, the one before it was the last.
  void recordSetUp(VkCommandBuffer commands, size_t position, bool isFirst,
                   const Expressions &expressions, uint32_t firstWorkgroup = 0) const;
  /// Those whose grid is not empty, once for each round.
  std::span<const fb::Dispatch *const> dispatches() const { return work_.dispatches; }
  /// For each dispatch, after a run that was recorded with `profile`.
  std::vector<double> readSeconds() const;

private:
  struct Work {
    std::vector<const fb::Dispatch *> dispatches;
    std::vector<bool> barrierBefore;
    std::vector<uint32_t> rounds;
  };

  static Work selectWork(const GpuPlan &gpu, const fb::Segment &segment,
                         const Expressions &expressions);
  void recordSubmission(size_t begin, size_t end, const SegmentVariables &variables,
                        VkBuffer parameters, const Expressions &expressions);
  void recordPushConstants(VkCommandBuffer commands, size_t position,
                           const Expressions &expressions, uint32_t firstWorkgroup) const;

  const GpuPlan &gpu_;
  Work work_;
  Descriptors descriptors_;
  /// For each dispatch, when profiling.
  std::optional<Timestamps> timestamps_;
  CommandPool pool_;
  std::vector<VkCommandBuffer> submissions_;
};

} // namespace pumice::engine
