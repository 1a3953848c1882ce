#include "engine/Instance.h"

#include "support/Failure.h"

namespace pumice::engine {

Instance::Instance(std::shared_ptr<const Program> program, const pumice_instance_options &options)
    : program_(std::move(program)), options_(options), expressions_(program_->tables()),
      tensors_(*program_, expressions_, options.poison != 0), inputs_(*program_),
      outputs_(*program_) {
  if (program_->gpu)
    gpu_.emplace(*program_->gpu, expressions_, options_);
  forEachStep(program_->tables(), [&](const fb::Step &step) {
    if (const fb::Read *read = step.action_as_Read())
      slotsRead_.push_back(read->slot());
  });
  resetState();
}

GpuInstance &Instance::requireGpu() {
  if (!gpu_)
    malformed("it has steps for a GPU and nothing for them to run");
  return *gpu_;
}

void Instance::discardCommands() {
  if (gpu_)
    gpu_->copier().discard();
}

void Instance::run() {
  auto busy = [&] { return gpu_ ? gpu_->submitter().busy() : std::chrono::nanoseconds(); };
  auto busyBefore = busy();
  beginCall();
  const Steps &steps = list(program_->tables().steps());
  for (uint32_t index = 0; index < steps.size(); ++index) {
    outputsSettled_ = index >= program_->hostPlan.firstSettledStep;
    runStep(*steps[index]);
  }
  outputs_.collect(tensors_, expressions_, gpu());
  stateIsValid_ = true;
  ++callCount_;
  deviceSeconds_ = std::chrono::duration<double>(busy() - busyBefore).count();
}

void Instance::beginCall() {
  discardCommands();
  outputs_.release(inputs_);
  timings_.clear();
  timedNodes_.clear();
  requireValidState();

  const fb::Program &tables = program_->tables();
  for (uint32_t slot : slotsRead_)
    expressions_.setSlot(slot, std::nullopt);
  if (tables.random_key_slot() >= 0)
    expressions_.setSlot(
        static_cast<uint32_t>(tables.random_key_slot()),
        static_cast<int64_t>(checksum({bytesOf(options_.seed), bytesOf(callCount_)})));
  inputs_.bindSizes(expressions_);
  for (const fb::Guard *guard : list(tables.guards()))
    checkGuard(*guard, PUMICE_ERROR_INPUT);

  tensors_.forgetTemporaries();
  inputs_.bindTensors(tensors_, gpu());
  if (gpu_ && options_.poison != 0)
    gpu_->poison();
}

void Instance::runSteps(const Steps *steps) {
  for (const fb::Step *step : list(steps))
    runStep(*step);
}

void Instance::runStep(const fb::Step &step) {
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
    runCopy(*copy);
  } else if (const fb::Branch *branch = step.action_as_Branch()) {
    runSteps(holds(branch->condition()) ? branch->then_steps() : branch->else_steps());
  } else if (const fb::Loop *loop = step.action_as_Loop()) {
    runLoop(*loop);
  }
}

void Instance::runLoop(const fb::Loop &loop) {
  for (int64_t round = 0;; ++round) {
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

void Instance::runSegment(const fb::Segment &segment) {
  const Recording &recording = requireGpu().prepare(segment);
  if (segment.writes_state())
    stateIsValid_ = false;
  if (std::optional<uint32_t> failure = requireGpu().run(recording))
    raiseFailure(*failure);
  if (options_.profile != 0)
    recordTimings(recording);
}

void Instance::runTransfer(const fb::Transfer &transfer) {
  if (transfer.to_device()) {
    tensors_.upload(requireGpu(), transfer);
    return;
  }
  if (tensors_.description(transfer.tensor()).role() == fb::HostRole::State)
    stateIsValid_ = false;
  tensors_.download(requireGpu(), transfer, outputsSettled_);
}

void Instance::runKernel(const fb::CpuKernel &kernel) {
  operands_.clear();
  for (uint32_t operand : *kernel.operands())
    operands_.push_back({tensors_.description(operand).dtype(), tensors_[operand].bytes});
  cpu::Result result{tensors_.description(kernel.result()).dtype(),
                     tensors_.write(kernel.result())};
  cpu::Outcome outcome = cpu::run(kernel, operands_, result, expressions_);
  if (outcome.kind == cpu::Outcome::CheckFailed)
    raiseFailure(outcome.failure);
  if (outcome.kind == cpu::Outcome::BadShape)
    raise(PUMICE_ERROR_INPUT, "for these inputs a size of ", text(kernel.name()),
          " is negative or overflows. Call the model with other sizes.");
}

void Instance::runCopy(const fb::HostCopy &copy) {
  const fb::HostTensor &destination = tensors_.description(copy.destination());
  Bytes source = tensors_[copy.source()].bytes;
  uint64_t size = expressions_.byteSize(destination);
  // The place of a row of `rowSize` bytes in a tensor of `whole` bytes.
  auto offsetOf = [&](int32_t row, uint64_t rowSize, uint64_t whole) {
    uint64_t position = expressions_.size(row, "the row of", text(destination.name()));
    if (rowSize != 0 && position >= whole / rowSize)
      malformed("tensor ", text(destination.name()), " is copied through a row that is not there");
    return position * rowSize;
  };
  if (copy.source_row() >= 0)
    source = source.subspan(offsetOf(copy.source_row(), size, source.size()), size);
  uint64_t offset =
      copy.destination_row() < 0 ? 0 : offsetOf(copy.destination_row(), source.size(), size);
  if (copy.destination_row() < 0 && source.size() != size)
    malformed("tensor ", text(destination.name()), " is copied from one of another size");
  if (copy.source() == copy.destination())
    return;
  if (destination.role() == fb::HostRole::State)
    stateIsValid_ = false;
  copyBytes(tensors_.write(copy.destination(), /*keep=*/offset != 0).data() + offset, source);
}

void Instance::checkGuard(const fb::Guard &guard, pumice_status failure) const {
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

bool Instance::holds(uint32_t condition) const {
  Number value = expressions_.valueOf(condition);
  if (!value)
    raise(PUMICE_ERROR_EXECUTION,
          "for these inputs the condition of a branch or a loop overflows or divides by zero");
  return *value != 0;
}

void Instance::raiseFailure(uint32_t failure) const {
  const auto &failures = list(program_->tables().failures());
  if (failure >= failures.size())
    malformed("a kernel reported failure ", failure, " of ", failures.size());
  raise(PUMICE_ERROR_EXECUTION, text(failures[failure]));
}

void Instance::recordTimings(const Recording &recording) {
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
    timings_.push_back({text(program_->tables().kernels()->Get(dispatch.kernel())->name()),
                        nodes.size(), nodes.data(), seconds[index], amount(dispatch.flops()),
                        amount(dispatch.bytes())});
  }
}

} // namespace pumice::engine
