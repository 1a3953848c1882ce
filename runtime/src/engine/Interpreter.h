#pragma once

#include "engine/Outputs.h"
#include "gpu/HardwareBuffers.h"

namespace pumice::engine {

/// Runs the steps of one entry point for one instance.
class Interpreter {
public:
  Interpreter(const Program &program, const EntryPoint &entryPoint, State &state,
              const pumice_instance_options &options, Cancellation &cancellation);
  Interpreter(const Interpreter &) = delete;
  Interpreter &operator=(const Interpreter &) = delete;

  Inputs &inputs() { return inputs_; }
  HardwareBuffers &hardwareBuffers() { return hardwareBuffers_; }
  Outputs &outputs() { return outputs_; }
  const Outputs &outputs() const { return outputs_; }

  /// The device must have finished all earlier work of the instance.
  void run();
  std::span<const pumice_dispatch_timing> timings() const { return timings_; }
  double deviceSeconds() const { return deviceSeconds_; }
  double longestSubmission() const { return gpu_ ? gpu_->longestSubmission() : 0; }
  const pumice_traffic &traffic() const { return tensors_.traffic(); }

  /// Adds what it holds beside the state.
  void countMemory(pumice_memory &held) const;
  /// The outputs must have been released.
  void trim();

private:
  GpuInstance *gpu() { return gpu_ ? &*gpu_ : nullptr; }
  /// For the steps that only a program with a device can hold.
  GpuInstance &requireGpu();

  void beginCall();
  void runSteps(const Steps *steps);
  void runStep(const fb::Step &step);
  void runSegment(const fb::Segment &segment);
  void runTransfer(const fb::Transfer &transfer);
  void runKernel(const fb::CpuKernel &kernel);
  void runLoop(const fb::Loop &loop);
  void checkGuard(const fb::Guard &guard, pumice_status failure) const;
  bool holds(uint32_t condition) const;
  [[noreturn]] void raiseFailure(uint32_t failure) const;
  void recordTimings(const Recording &recording);

  const EntryPoint &entryPoint_;
  const fb::Plan &plan_;
  State &state_;
  const pumice_instance_options &options_;
  Cancellation &cancellation_;
  Expressions expressions_;
  std::optional<GpuInstance> gpu_;
  HostTensors tensors_;
  HardwareBuffers hardwareBuffers_;
  Inputs inputs_;
  Outputs outputs_;

  bool outputsSettled_ = false;
  std::vector<uint32_t> slotsRead_;
  std::vector<cpu::Operand> operands_;
  double deviceSeconds_ = 0;
  std::vector<pumice_dispatch_timing> timings_;
  std::deque<std::vector<const char *>> timedNodes_;
};

} // namespace pumice::engine
