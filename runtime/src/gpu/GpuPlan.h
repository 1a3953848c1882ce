#pragma once

#include "gpu/Memory.h"
#include "gpu/Pipelines.h"
#include "program/Expressions.h"

#include <unordered_map>

namespace pumice::engine {

/// What can change in a segment from one call to the next.
struct SegmentVariables {
  struct Grid {
    /// The first dispatch that has it.
    const fb::Dispatch *dispatch;
    /// Of its VkDispatchIndirectCommand in the parameter buffer.
    uint64_t offset;
  };

  size_t index = 0;
  /// Dynamic expressions whose values a recording holds: those of bindings and push constants.
  std::vector<uint32_t> recorded;
  /// Dynamic grids, by their expressions.
  std::map<std::array<uint32_t, 3>, Grid> grids;
};

std::array<uint32_t, 3> gridExpressions(const fb::Dispatch &dispatch);

/// What all instances share of a plan on the device. It never changes after loading.
class GpuPlan {
public:
  /// `cachePath` may be empty. A budget of 0 stands for that of the plan's target.
  GpuPlan(const Device &device, const fb::Plan &plan, Resources weights,
          const std::string &cachePath, uint32_t budgetMicroseconds);

  const fb::Plan &plan() const { return plan_; }
  const Device &device() const { return device_; }
  /// 0 for no limit.
  double secondsForEachSubmission() const { return budgetMicroseconds_ * 1e-6; }
  const Pipelines &pipelines() const { return pipelines_; }
  /// Null in place of everything that is not a weight.
  const Resources &weights() const { return weights_; }

  const SegmentVariables &variables(const fb::Segment &segment) const {
    return segments_.at(&segment);
  }
  size_t segmentCount() const { return segments_.size(); }
  uint64_t parametersSize() const { return parametersSize_; }

private:
  void findVariables(const fb::Segment &segment, const Expressions &constants);

  const Device &device_;
  const fb::Plan &plan_;
  uint32_t budgetMicroseconds_;
  Pipelines pipelines_;
  Resources weights_;
  std::unordered_map<const fb::Segment *, SegmentVariables> segments_;
  uint64_t parametersSize_;
};

} // namespace pumice::engine
