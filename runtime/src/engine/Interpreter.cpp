#include "engine/Interpreter.h"

#include "support/Failure.h"

namespace pumice::engine {
namespace {

class CancellableExpressions final : public cpu::Expressions {
public:
  CancellableExpressions(const cpu::Expressions &values, Cancellation &cancellation)
      : values_(values), cancellation_(cancellation) {}

  Number valueOf(uint32_t expression) const override { return values_.valueOf(expression); }
  void checkpoint() const override { cancellation_.check(); }

private:
  const cpu::Expressions &values_;
  Cancellation &cancellation_;
};

} // namespace

Interpreter::Interpreter(const Program &program, const EntryPoint &entryPoint, State &state,
                         const pumice_instance_options &options, Cancellation &cancellation)
    : entryPoint_(entryPoint), plan_(entryPoint.plan()), state_(state), options_(options),
      cancellation_(cancellation), expressions_(plan_),
      tensors_(program, entryPoint, state, expressions_, options.poison != 0), inputs_(entryPoint),
      outputs_(program, entryPoint) {
  if (entryPoint.gpu)
    gpu_.emplace(*entryPoint.gpu, *state.gpu(), expressions_, options_);
  forEachStep(plan_, [&](const fb::Step &step) {
    if (const fb::Read *read = step.action_as_Read())
      slotsRead_.push_back(read->slot());
  });
}

GpuInstance &Interpreter::requireGpu() {
  if (!gpu_)
    malformed("it has steps for a GPU and nothing for them to run");
  return *gpu_;
}

void Interpreter::run() {
  auto busy = [&] { return gpu_ ? state_.gpu()->submitter().busy() : std::chrono::nanoseconds(); };
  auto busyBefore = busy();
  beginCall();
  const Steps &steps = list(plan_.steps());
  for (uint32_t index = 0; index < steps.size(); ++index) {
    outputsSettled_ = index >= entryPoint_.hostLayout.firstSettledStep;
    runStep(*steps[index]);
  }
  if (gpu_)
    gpu_->copier().order();
  outputs_.collect(tensors_, expressions_, gpu());
  inputs_.endCall();
  state_.endCall();
  deviceSeconds_ = std::chrono::duration<double>(busy() - busyBefore).count();
}

void Interpreter::countMemory(pumice_memory &held) const {
  held.device_bytes += gpu_ ? gpu_->scratchBytes() + tensors_.deviceBytes() : 0;
  held.host_bytes += tensors_.scratchBytes() + inputs_.scratchBytes();
}

void Interpreter::trim() {
  tensors_.trim();
  inputs_.trim();
  outputs_.trim();
  if (gpu_)
    gpu_->trim();
}

void Interpreter::beginCall() {
  timings_.clear();
  timedNodes_.clear();
  state_.requireValid();

  for (uint32_t slot : slotsRead_)
    expressions_.setSlot(slot, std::nullopt);
  if (plan_.random_key_slot() >= 0)
    expressions_.setSlot(static_cast<uint32_t>(plan_.random_key_slot()), state_.randomKey());
  inputs_.bindSizes(expressions_);
  for (const fb::Guard *guard : list(plan_.guards()))
    checkGuard(*guard, PUMICE_ERROR_INPUT);

  tensors_.beginCall();
  inputs_.bindTensors(tensors_, gpu());
  bool anyStaysOnDevice = outputs_.markStayingOnDevice(tensors_);
  if (gpu_)
    gpu_->beginCall(anyStaysOnDevice || entryPoint_.hostLayout.keepsDownloads);
  if (gpu_ && options_.poison != 0)
    gpu_->poison();
}

void Interpreter::runSteps(const Steps *steps) {
  for (const fb::Step *step : list(steps))
    runStep(*step);
}

void Interpreter::runStep(const fb::Step &step) {
  if (const fb::Segment *segment = step.action_as_Segment()) {
    runSegment(*segment);
  } else if (const fb::Transfer *transfer = step.action_as_Transfer()) {
    runTransfer(*transfer);
  } else if (const fb::CpuKernel *kernel = step.action_as_CpuKernel()) {
    runKernel(*kernel);
  } else if (const fb::Read *read = step.action_as_Read()) {
    expressions_.setSlot(read->slot(), tensors_.scalar(read->tensor()));
    expressions_.update();
  } else if (const fb::Guard *guard = step.action_as_Guard()) {
    checkGuard(*guard, PUMICE_ERROR_EXECUTION);
  } else if (const fb::HostCopy *copy = step.action_as_HostCopy()) {
    tensors_.copy(*copy);
  } else if (const fb::Branch *branch = step.action_as_Branch()) {
    runSteps(holds(branch->condition()) ? branch->then_steps() : branch->else_steps());
  } else if (const fb::Loop *loop = step.action_as_Loop()) {
    runLoop(*loop);
  }
}

void Interpreter::runLoop(const fb::Loop &loop) {
  for (int64_t round = 0;; ++round) {
    cancellation_.check();
    if (loop.round_slot() >= 0) {
      expressions_.setSlot(static_cast<uint32_t>(loop.round_slot()), round);
      expressions_.update();
    }
    runSteps(loop.test());
    if (!holds(loop.condition()))
      return;
    runSteps(loop.body());
  }
}

void Interpreter::runSegment(const fb::Segment &segment) {
  const Recording &recording = requireGpu().prepare(segment);
  cancellation_.check();
  if (segment.writes_state())
    state_.beginWriting();
  if (std::optional<uint32_t> failure = requireGpu().run(recording, cancellation_))
    raiseFailure(*failure);
  if (options_.profile != 0)
    recordTimings(recording);
}

void Interpreter::runTransfer(const fb::Transfer &transfer) {
  if (transfer.to_device())
    tensors_.upload(requireGpu(), transfer);
  else
    tensors_.download(requireGpu(), transfer, outputsSettled_);
}

void Interpreter::runKernel(const fb::CpuKernel &kernel) {
  operands_.clear();
  for (uint32_t operand : *kernel.operands())
    operands_.push_back({tensors_.description(operand).dtype(), tensors_.fetch(operand)});
  cpu::Result result{tensors_.description(kernel.result()).dtype(),
                     tensors_.write(kernel.result())};
  cpu::Outcome outcome =
      cpu::run(kernel, operands_, result, CancellableExpressions(expressions_, cancellation_));
  if (outcome.kind == cpu::Outcome::CheckFailed)
    raiseFailure(outcome.failure);
  if (outcome.kind == cpu::Outcome::BadShape)
    raise(PUMICE_ERROR_INPUT, "for these inputs a size of ", text(kernel.name()),
          " is negative or overflows. Call the model with other sizes.");
}

void Interpreter::checkGuard(const fb::Guard &guard, pumice_status failure) const {
  if (expressions_.valueOf(guard.condition()).value_or(0) != 0)
    return;
  std::string values;
  for (const fb::NamedValue *named : list(guard.values())) {
    Number value = expressions_.valueOf(named->value());
    values += message(values.empty() ? " (at this call " : ", ", text(named->name()), " = ",
                      value ? message(*value) : "undefined");
  }
  raise(failure, text(guard.message()), values, values.empty() ? "" : ")");
}

bool Interpreter::holds(uint32_t condition) const {
  Number value = expressions_.valueOf(condition);
  if (!value)
    raise(PUMICE_ERROR_EXECUTION,
          "for these inputs the condition of a branch or a loop overflows or divides by zero");
  return *value != 0;
}

void Interpreter::raiseFailure(uint32_t failure) const {
  const auto &failures = list(plan_.failures());
  if (failure >= failures.size())
    malformed("a kernel reported failure ", failure, " of ", failures.size());
  raise(PUMICE_ERROR_EXECUTION, text(failures[failure]));
}

void Interpreter::recordTimings(const Recording &recording) {
  auto amount = [&](uint32_t expression) {
    return static_cast<uint64_t>(
        std::max<int64_t>(expressions_.valueOf(expression).value_or(0), 0));
  };
  std::vector<double> seconds = recording.readSeconds();
  for (size_t index = 0; index < seconds.size(); ++index) {
    const fb::Dispatch &dispatch = *recording.dispatches()[index];
    std::vector<const char *> &nodes = timedNodes_.emplace_back();
    for (const flatbuffers::String *node : list(dispatch.nodes()))
      nodes.push_back(node->c_str());
    timings_.push_back({text(plan_.kernels()->Get(dispatch.kernel())->name()), nodes.size(),
                        nodes.data(), seconds[index], amount(dispatch.flops()),
                        amount(dispatch.bytes()), text(dispatch.op()),
                        text(dispatch.module_path())});
  }
}

} // namespace pumice::engine
