#pragma once

#include "gpu/Recording.h"

#include <list>

namespace pumice::engine {

/// Keeps one instance's recordings of each segment, and the parameters that they read, current.
class SegmentRunner {
public:
  SegmentRunner(const GpuPlan &gpu, const Resources &resources, const Expressions &expressions,
                const pumice_instance_options &options);

  /// Writes the uniforms and the segment's grids, and finds or makes its recording.
  const Recording &prepare(const fb::Segment &segment);
  /// Call before replacing a buffer.
  void dropRecordings();

private:
  using Key = std::vector<Number>;

  struct Cache {
    /// The version of the expressions that the first recording and the grids are current for.
    uint64_t version = 0;
    /// The most recently used comes first.
    std::list<std::pair<Key, Recording>> recordings;
  };

  void writeUniforms();
  /// Also leaves the segment's key in `key_`.
  void writeGrids(const SegmentVariables &variables);

  const GpuPlan &gpu_;
  const Resources &resources_;
  const Expressions &expressions_;
  const pumice_instance_options &options_;
  std::vector<Cache> caches_;
  uint64_t uniformsVersion_ = 0;
  Key key_;
};

} // namespace pumice::engine
