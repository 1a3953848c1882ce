#pragma once

#include "engine/Outputs.h"

namespace pumice::engine {

/// Runs the steps of a program, and keeps its state between calls.
class Instance {
public:
  Instance(std::shared_ptr<const Program> program, const pumice_instance_options &options);
  Instance(const Instance &) = delete;
  Instance &operator=(const Instance &) = delete;

  const Program &program() const { return *program_; }
  Inputs &inputs() { return inputs_; }
  Outputs &outputs() { return outputs_; }
  const Outputs &outputs() const { return outputs_; }

  void run();
  std::span<const pumice_dispatch_timing> timings() const { return timings_; }
  double deviceSeconds() const { return deviceSeconds_; }

  // These are in State.cpp.
  void setSeed(uint64_t seed);
  void resetState();
  size_t stateSize() const;
  void saveState(MutableBytes bytes);
  void restoreState(Bytes bytes);

private:
  GpuInstance *gpu() { return gpu_ ? &*gpu_ : nullptr; }
  /// For the steps that only a program with a device can hold.
  GpuInstance &requireGpu();
  void requireValidState() const;
  /// Drops the commands that a failed operation left unsubmitted.
  void discardCommands();

  void beginCall();
  void runSteps(const Steps *steps);
  void runStep(const fb::Step &step);
  void runSegment(const fb::Segment &segment);
  void runTransfer(const fb::Transfer &transfer);
  void runKernel(const fb::CpuKernel &kernel);
  void runLoop(const fb::Loop &loop);
  void runCopy(const fb::HostCopy &copy);
  void checkGuard(const fb::Guard &guard, pumice_status failure) const;
  bool holds(uint32_t condition) const;
  [[noreturn]] void raiseFailure(uint32_t failure) const;
  void recordTimings(const Recording &recording);

  std::shared_ptr<const Program> program_;
  pumice_instance_options options_;
  Expressions expressions_;
  std::optional<GpuInstance> gpu_;
  HostTensors tensors_;
  Inputs inputs_;
  Outputs outputs_;

  /// Calls that have succeeded since the seed was set.
  uint64_t callCount_ = 0;
  /// False from a call's first write to state until that call succeeds.
  bool stateIsValid_ = true;

  bool outputsSettled_ = false;
  std::vector<uint32_t> slotsRead_;
  std::vector<cpu::Operand> operands_;
  double deviceSeconds_ = 0;
  std::vector<pumice_dispatch_timing> timings_;
  std::deque<std::vector<const char *>> timedNodes_;
};

} // namespace pumice::engine
