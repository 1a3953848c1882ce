#pragma once

#include "gpu/Memory.h"
#include "gpu/Pipelines.h"
#include "program/Expressions.h"
#include "program/ProgramFile.h"

#include <unordered_map>

namespace pumice::engine {

/// What can change in a segment from one call to the next.
struct SegmentPlan {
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

struct LoadOptions {
  std::string device;
  std::string pipelineCache;
  pumice_vulkan_context vulkan{};
};

/// What all instances of a program share on the device. It never changes after loading.
class GpuProgram {
public:
  GpuProgram(const ProgramFile &file, const LoadOptions &options);

  const ProgramFile &file() const { return file_; }
  const fb::Program &program() const { return file_.program(); }
  const Device &device() const { return device_; }
  const Pipelines &pipelines() const { return pipelines_; }
  /// Null in place of everything that is not a weight.
  const Resources &weights() const { return weights_; }

  const SegmentPlan &plan(const fb::Segment &segment) const { return plans_.at(&segment); }
  size_t segmentCount() const { return plans_.size(); }
  uint64_t parametersSize() const { return parametersSize_; }

private:
  void uploadWeights(const Expressions &constants);
  void planSegment(const fb::Segment &segment, const Expressions &constants);

  const ProgramFile &file_;
  Device device_;
  Pipelines pipelines_;
  Resources weights_;
  std::unordered_map<const fb::Segment *, SegmentPlan> plans_;
  uint64_t parametersSize_;
};

} // namespace pumice::engine
