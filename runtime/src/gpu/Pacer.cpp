#include "gpu/Pacer.h"

#include <algorithm>
#include <cmath>

namespace pumice::engine {
namespace {

/// The share of the budget that a submission aims at, which leaves room for a wrong estimate.
constexpr double kFill = 0.7;
/// The host's clock also counts waiting for the queue, so only a clear excess says anything.
constexpr double kClearExcess = 1.5;
/// A measurement of 0 would leave a dispatch unmeasured for ever.
constexpr double kShortestSeconds = 1e-7;

/// Fewer would leave cores idle, and finish no sooner.
uint64_t fewestWorkgroups(const Device &device) {
  return std::max<uint64_t>(2 * uint64_t{device.physical().info().compute_units}, 16);
}

} // namespace

Pacer::Pacer(const GpuPlan &gpu, const Expressions &expressions, Submitter &submitter,
             const pumice_instance_options &options)
    : gpu_(gpu), expressions_(expressions), submitter_(submitter),
      mostSlices_(options.max_dispatches_per_submission != 0 ? options.max_dispatches_per_submission
                                                             : SIZE_MAX),
      pool_(gpu.device()), commands_(pool_.allocate()) {
  if (gpu.device().hasTimestamps())
    timestamps_.emplace(gpu.device(), 1);
}

double Pacer::workOf(const fb::Dispatch &dispatch) const {
  auto amount = [&](uint32_t expression) {
    return std::max(static_cast<double>(expressions_.valueOf(expression).value_or(0)), 0.0);
  };
  return 1 + amount(dispatch.flops()) + amount(dispatch.bytes());
}

std::optional<double> Pacer::estimate(const Recording &recording) const {
  double seconds = 0;
  for (const fb::Dispatch *dispatch : recording.dispatches()) {
    auto rate = secondsForEachUnit_.find(dispatch);
    if (rate == secondsForEachUnit_.end() || rate->second == 0)
      return std::nullopt;
    seconds += rate->second * workOf(*dispatch);
  }
  return seconds;
}

double Pacer::run(const Recording &recording, Cancellation &cancellation) {
  if (std::optional<double> seconds = estimate(recording);
      seconds && *seconds <= kFill * gpu_.secondsForEachSubmission())
    return runWhole(recording, *seconds, cancellation);

  double longest = 0;
  uint32_t begin = 0;
  for (size_t position = 0; position < recording.dispatches().size();) {
    if (position != 0 || begin != 0)
      cancellation.check();
    chooseSlices(recording, position, begin);
    double seconds = runSlices(recording, cancellation);
    learn(std::max(seconds, kShortestSeconds));
    longest = std::max(longest, seconds);
  }
  return longest;
}

double Pacer::runWhole(const Recording &recording, double estimate, Cancellation &cancellation) {
  double seconds = recording.run(submitter_, cancellation);
  if (seconds > kClearExcess * gpu_.secondsForEachSubmission())
    for (const fb::Dispatch *dispatch : recording.dispatches())
      secondsForEachUnit_[dispatch] *= seconds / estimate;
  return seconds;
}

void Pacer::chooseSlices(const Recording &recording, size_t &position, uint32_t &begin) {
  slices_.clear();
  double room = kFill * gpu_.secondsForEachSubmission();
  while (position < recording.dispatches().size() && slices_.size() < mostSlices_) {
    const fb::Dispatch &dispatch = *recording.dispatches()[position];
    auto [x, y, z] = evaluateGrid(gpu_, expressions_, dispatch);
    std::array grid = {x, y, z};
    size_t axis = y > 1 ? 1 : 0;
    double across = static_cast<double>(x) * y * z / grid[axis];
    double fewest = std::ceil(static_cast<double>(fewestWorkgroups(gpu_.device())) / across);
    double left = grid[axis] - begin;
    double work = workOf(dispatch) / grid[axis];
    double &rate = secondsForEachUnit_[&dispatch];

    double count = rate == 0 ? 0 : std::floor(room / (rate * work));
    // A dispatch is split only if it does not fit a submission of its own.
    if (count < left && !slices_.empty())
      return;
    if (z > 1 || !gpu_.plan().kernels()->Get(dispatch.kernel())->takes_first_workgroup())
      count = left;
    // Equal slices, since a short last one would make the dispatch seem slow.
    count = std::ceil(left / std::ceil(left / std::max(count, fewest)));
    auto end = begin + static_cast<uint32_t>(count);
    slices_.push_back({position, grid, axis, begin, end, work * count, &rate});
    room -= rate * work * count;
    begin = end < grid[axis] ? end : 0;
    position += begin == 0 ? 1 : 0;
    if (rate == 0 || begin != 0)
      return;
  }
}

double Pacer::runSlices(const Recording &recording, Cancellation &cancellation) {
  const Device &device = gpu_.device();
  pool_.reset();
  pool_.begin(commands_);
  if (timestamps_) {
    timestamps_->recordReset(commands_, 0, 1);
    timestamps_->recordStart(commands_, 0);
  }
  for (const Slice &slice : slices_) {
    recording.recordSetUp(commands_, slice.position, &slice == &slices_.front(), expressions_,
                          slice.begin * (slice.axis == 0 ? 1 : slice.grid[0]));
    std::array<uint32_t, 3> count = slice.grid;
    count[slice.axis] = slice.end - slice.begin;
    device.vk().CmdDispatch(commands_, count[0], count[1], count[2]);
  }
  if (timestamps_)
    timestamps_->recordEnd(commands_, 0);
  recordBarrier(device, commands_, kKernels, kHostReads);
  pool_.end(commands_);

  double onHost = submitter_.run(commands_, &cancellation);
  return timestamps_ ? timestamps_->readSeconds(0) : onHost;
}

void Pacer::learn(double seconds) {
  double estimated = 0;
  for (const Slice &slice : slices_)
    estimated += *slice.secondsForEachUnit * slice.work;
  for (const Slice &slice : slices_)
    *slice.secondsForEachUnit =
        estimated == 0 ? seconds / slice.work : *slice.secondsForEachUnit * seconds / estimated;
}

} // namespace pumice::engine
