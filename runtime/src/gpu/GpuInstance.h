#pragma once

#include "gpu/GpuState.h"
#include "gpu/Pacer.h"
#include "gpu/SegmentRunner.h"

namespace pumice::engine {

/// The bytes that a transfer moves, in a mapped buffer.
struct TransferSite {
  const Buffer *buffer;
  Rows rows;
};

/// One instance's memory and commands on the device, for one plan.
class GpuInstance {
public:
  GpuInstance(const GpuPlan &gpu, GpuState &state, const Expressions &expressions,
              const pumice_instance_options &options);
  GpuInstance(const GpuInstance &) = delete;
  GpuInstance &operator=(const GpuInstance &) = delete;

  Copier &copier() { return copier_; }

  /// Puts the Output buffers where the device reads them fast and the host slowly, or back.
  void beginCall(bool outputsNearDevice);
  bool outputsAreNearDevice() const { return outputsNearDevice_; }

  uint64_t scratchBytes() const;
  /// Frees all memory that holds nothing between calls, until it is next needed.
  void trim();

  /// Fills all memory that holds nothing between calls.
  void poison();
  /// Checks a transfer of `size` bytes against its buffer. Rows without gaps become one.
  TransferSite locate(const fb::Transfer &transfer, uint64_t size);
  /// Does all that can refuse a call, and submits nothing.
  const Recording &prepare(const fb::Segment &segment);
  /// Returns the failure that a kernel reported, as a position in Plan.failures.
  std::optional<uint32_t> run(const Recording &recording, Cancellation &cancellation);
  /// In seconds, of this call's dispatches so far.
  double longestSubmission() const { return longestSubmission_; }

private:
  uint64_t neededSize(const fb::Buffer &buffer) const;
  /// Replaces each buffer that the current sizes have outgrown, and what `trim` has freed.
  void growBuffers();
  void createImages();
  /// Reads the status word and leaves it clear.
  uint32_t takeStatus();

  const GpuPlan &gpu_;
  const Expressions &expressions_;
  const pumice_instance_options &options_;
  Resources resources_;
  Submitter &submitter_;
  Copier &copier_;
  SegmentRunner segments_;
  /// Null unless the plan has a budget of time.
  std::unique_ptr<Pacer> pacer_;
  double longestSubmission_ = 0;
  /// Of the segment that was last prepared.
  const fb::StatusWord *status_ = nullptr;
  uint64_t grownVersion_ = 0;
  bool outputsNearDevice_ = false;
};

} // namespace pumice::engine
