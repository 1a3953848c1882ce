#pragma once

#include "gpu/Recording.h"
#include "gpu/Timestamps.h"

namespace pumice::engine {

/// Keeps each submission within the plan's budget of time, since a phone's display waits for the
/// GPU, and a watchdog resets one that is busy for long.
///
/// It assumes no speed. A dispatch that it has not seen runs alone, a small slice first, and every
/// submission corrects the estimates. A segment that fits the budget runs as it was recorded.
class Pacer {
public:
  Pacer(const GpuPlan &gpu, const Expressions &expressions, Submitter &submitter,
        const pumice_instance_options &options);

  /// Gives the seconds of the longest submission.
  double run(const Recording &recording, Cancellation &cancellation);

private:
  /// The workgroups from `begin` to `end` along the outermost axis that has several.
  struct Slice {
    size_t position;
    std::array<uint32_t, 3> grid;
    size_t axis;
    uint32_t begin;
    uint32_t end;
    /// In its dispatch's units.
    double work;
    double *secondsForEachUnit;
  };

  double workOf(const fb::Dispatch &dispatch) const;
  /// Nothing if a dispatch has not been measured.
  std::optional<double> estimate(const Recording &recording) const;
  double runWhole(const Recording &recording, double estimate, Cancellation &cancellation);
  /// Fills `slices_` from this point of the recording on, and advances it.
  void chooseSlices(const Recording &recording, size_t &position, uint32_t &begin);
  double runSlices(const Recording &recording, Cancellation &cancellation);
  void learn(double seconds);

  const GpuPlan &gpu_;
  const Expressions &expressions_;
  Submitter &submitter_;
  size_t mostSlices_;
  CommandPool pool_;
  VkCommandBuffer commands_;
  /// Absent on a device that has none, where the host's clock serves.
  std::optional<Timestamps> timestamps_;
  /// 0 until it is measured.
  std::unordered_map<const fb::Dispatch *, double> secondsForEachUnit_;
  std::vector<Slice> slices_;
};

} // namespace pumice::engine
