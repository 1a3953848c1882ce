#include "engine/Instance.h"

#include "gpu/Fork.h"
#include "pumice/cpu/Parallel.h"

namespace pumice::engine {
namespace {

const Program &usableHere(const Program &program) {
  if (program.device)
    refuseInheritedDriver();
  return program;
}

} // namespace

Instance::Instance(std::shared_ptr<const Program> program, const pumice_instance_options &options,
                   size_t entryPoint)
    : program_(std::move(program)), options_(options), cancellation_(options),
      state_(usableHere(*program_), options.seed), interpreters_(program_->entryPoints.size()) {
  select(entryPoint);
}

Instance::~Instance() {
  if (started_.valid()) {
    cancel();
    started_.wait();
  }
  try {
    settleDevice();
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): a lost device is idle.
  }
}

bool Instance::isInherited() const {
  return (program_->device && driverIsInherited()) ||
         (started_.valid() && forkCountAtStart_ != forkCount());
}

void Instance::requireIdle() const {
  usableHere(*program_);
  if (isInherited())
    raise(PUMICE_ERROR_FORKED, "this process was forked during a call, which goes on only in its "
                               "parent. Make a new instance of the program.");
  if (started_.valid())
    raise(PUMICE_ERROR_USAGE, "a call has been started. End it with pumice_instance_wait first.");
}

void Instance::settleDevice(Cancellation *cancellation) {
  if (GpuState *gpu = state_.gpu()) {
    gpu->copier().discard();
    gpu->submitter().settle(cancellation);
  }
}

void Instance::releaseOutputs() {
  if (!lastCalled_)
    return;
  lastCalled_->outputs().release(lastCalled_->inputs(), [this](Bytes bytes) {
    for (const std::unique_ptr<Interpreter> &interpreter : interpreters_)
      if (interpreter)
        interpreter->inputs().detachFrom(bytes);
  });
}

void Instance::select(size_t entryPoint) {
  requireIdle();
  std::unique_ptr<Interpreter> &interpreter = interpreters_[entryPoint];
  if (!interpreter) {
    settleDevice();
    interpreter = std::make_unique<Interpreter>(*program_, program_->entryPoints[entryPoint],
                                                state_, options_, cancellation_);
  }
  selected_ = interpreter.get();
}

Interpreter &Instance::selected() {
  requireIdle();
  return *selected_;
}

const Interpreter &Instance::selected() const {
  requireIdle();
  return *selected_;
}

void Instance::run() {
  requireIdle();
  cancellation_.beginCall(/*onCallersThread=*/true);
  releaseOutputs();
  lastCalled_ = selected_;
  selected_->inputs().dropSnapshots();
  runSelected();
}

void Instance::runSelected() {
  settleDevice(&cancellation_);
  std::shared_lock steadyWeights = holdWeights(*program_, cancellation_);
  cpu::KeptHelpers helpers;
  selected_->run();
}

void Instance::start() {
  requireIdle();
  const Device *device = program_->device.get();
  if (device && device->belongsToApplication() && !device->locksQueue())
    raise(PUMICE_ERROR_USAGE, "a started call submits from another thread, so the Vulkan context "
                              "needs lock_queue and unlock_queue");
  cancellation_.beginCall(/*onCallersThread=*/false);
  releaseOutputs();
  lastCalled_ = selected_;
  selected_->inputs().takeSnapshots();
  forkCountAtStart_ = forkCount();
  started_ = std::async(std::launch::async, [this] { runSelected(); });
}

bool Instance::isDone() const {
  return !started_.valid() || isInherited() ||
         started_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void Instance::wait() {
  if (!started_.valid() || isInherited()) {
    requireIdle();
    raise(PUMICE_ERROR_USAGE, "no call has been started");
  }
  while (started_.wait_for(Cancellation::kInterval) != std::future_status::ready)
    cancellation_.ask();
  started_.get();
}

void Instance::setSeed(uint64_t seed) {
  requireIdle();
  state_.setSeed(seed);
}

State &Instance::idleState() {
  requireIdle();
  settleDevice();
  return state_;
}

void Instance::changeState(const std::function<void(State &)> &change) {
  State &state = idleState();
  releaseOutputs();
  change(state);
}

void Instance::resetState() {
  changeState([](State &state) { state.reset(); });
}

void Instance::saveState(MutableBytes bytes) { idleState().save(bytes); }

void Instance::restoreState(Bytes bytes) {
  changeState([&](State &state) { state.restore(bytes); });
}

pumice_memory Instance::memory() const {
  requireIdle();
  pumice_memory held = state_.memory();
  for (const std::unique_ptr<Interpreter> &interpreter : interpreters_)
    if (interpreter)
      interpreter->countMemory(held);
  return held;
}

void Instance::trim() {
  GpuState *gpu = idleState().gpu();
  releaseOutputs();
  for (const std::unique_ptr<Interpreter> &interpreter : interpreters_)
    if (interpreter)
      interpreter->trim();
  if (gpu)
    gpu->copier().releaseStaging();
}

} // namespace pumice::engine
