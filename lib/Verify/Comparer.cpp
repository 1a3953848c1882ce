#include "Comparer.h"

#include "pumice/Support/Error.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace pumice {
namespace {

constexpr double kFloatTolerance = 1e-4;
constexpr double kHalfTolerance = 1e-2;
constexpr double kBFloatTolerance = 5e-2;
/// A result that should be zero may be a rounding error of values this large instead.
constexpr double kNoiseScale = 1e-2;
/// An output is noisy if a change in the inputs' last bits takes this share of the tolerance.
constexpr double kNoiseShare = 0.25;
/// A half stops counting at 2,048.
constexpr size_t kLongRunCalls = 3000;
constexpr std::chrono::seconds kLongRunTime(20);

double defaultTolerance(const Graph &reference, Precision precision) {
  double tolerance = precision == Precision::Fp16 ? kHalfTolerance : kFloatTolerance;
  std::vector<bool> isConstant = reference.constantValues();
  for (ValueId id : reference.liveValues()) {
    // Weights, and the scales of quantized ones, are rounded alike on both sides.
    if (!reference[id].isComputed() || isConstant[id])
      continue;
    if (reference[id].dtype == DType::BF16)
      return kBFloatTolerance;
    if (reference[id].dtype == DType::F16)
      tolerance = kHalfTolerance;
  }
  return tolerance;
}

bool holdsNumbers(const pumice_port &port) {
  return port.kind != PUMICE_TEXT && port.kind != PUMICE_NONE;
}

void runNudged(runtime::Instance &instance, const TestCall &call, std::vector<Nudged> &inputs) {
  inputs.clear();
  inputs.reserve(call.inputs.size());
  for (const auto &[index, value] : call.inputs)
    instance.setInput(index, inputs.emplace_back(value).value());
  instance.run();
}

} // namespace

Comparer::Comparer(const Model &model, const VerifyOptions &options)
    : options_(options),
      candidate_(options.programPath.empty() ? Runner(model, options) : Runner(options)),
      reference_(Runner::reference(model, options.compile)),
      traits_(traitsOfOutputs(*reference_.compilation().module)),
      tolerance_(options.tolerance.value_or(defaultTolerance(graph(), options.compile.precision))),
      wasNoisy_(traits_.size()) {
  if (!options.programPath.empty())
    requireSameSignature(candidate_, reference_, options.programPath);
  if (CompileOptions plain = options.compile; std::exchange(plain.quantization, std::nullopt))
    unquantized_ = std::make_unique<Runner>(Runner::reference(model, plain));
}

CallOutcome Comparer::compare(const TestCall &call) {
  if (std::optional<std::string> refusal = reference_.run(call))
    fail(ErrorKind::BadInput, *refusal);
  return judge(call);
}

CallOutcome Comparer::compareAny(const std::function<TestCall(int)> &attempt, int attempts) {
  std::vector<std::byte> state = reference_.instance().saveState();
  std::optional<TestCall> answered;
  CallOutcome skipped;
  for (int number = 0; number < attempts; ++number) {
    TestCall call = attempt(number);
    options_.compile.onStage(concat("Running ", call.name));
    std::optional<std::string> refusal = reference_.run(call);
    if (!refusal && !referenceHasNans())
      return judge(call);
    reference_.instance().restoreState(state);
    skipped = {.name = call.name, .skipped = refusal.value_or("")};
    if (!refusal && !answered)
      answered = std::move(call);
  }
  return answered ? compare(*answered) : skipped;
}

std::optional<CallOutcome> Comparer::runLong(size_t cycle) {
  options_.compile.onStage("Running many calls, for state that drifts");
  auto deadline = std::chrono::steady_clock::now() + kLongRunTime;
  std::optional<CallOutcome> last;
  for (size_t count = 1; count <= kLongRunCalls && !history_.empty() && differingCount_ == 0 &&
                         std::chrono::steady_clock::now() < deadline;
       ++count) {
    TestCall call = history_[history_.size() - std::clamp<size_t>(cycle, 1, history_.size())];
    call.name = concat("call ", count, " of a long run, for state that drifts");
    call.expected.clear();
    if (reference_.run(call) || referenceHasNans())
      break;
    CallOutcome outcome = judge(call);
    // A chaotic model parts from itself in time, which says nothing about the program.
    for (size_t output = 0; output < traits_.size() && !outcome.fromCpu.empty(); ++output) {
      if (differingCount_ > 0 && holdsNumbers(reference_.program().output(output)) &&
          !wasNoisy_[output] && isNoisy(output)) {
        differingCount_ = 0;
        return last;
      }
    }
    last = std::move(outcome);
  }
  return last;
}

bool Comparer::referenceHasNans() const {
  for (size_t index = 0; index < traits_.size(); ++index)
    if (holdsNumbers(reference_.program().output(index)) && hasNans(reference_.output(index)))
      return true;
  return false;
}

CallOutcome Comparer::judge(const TestCall &call) {
  history_.push_back(call);
  CallOutcome outcome{.name = call.name, .failure = candidate_.run(call).value_or("")};
  if (unquantized_ && unquantized_->run(call))
    fail(ErrorKind::BadInput, call.name, " works only with quantized weights, so what quantizing ",
         "costs cannot be measured. Give other calls.");

  for (size_t index = 0; index < traits_.size() && outcome.failure.empty(); ++index) {
    if (!holdsNumbers(reference_.program().output(index)))
      continue;
    auto add = [&](std::vector<Deviation> &deviations, Deviation deviation) {
      deviation.name = reference_.program().output(index).name;
      deviations.push_back(std::move(deviation));
    };
    pumice_value actual = candidate_.output(index);
    add(outcome.fromCpu, measure(index, actual, reference_.output(index)));
    if (unquantized_) {
      Deviation cost = measureDeviation(actual, unquantized_->output(index),
                                        {.isRounded = traits_[index].isRounded});
      cost.agrees = !options_.quantizationLimit || cost.share <= *options_.quantizationLimit;
      add(outcome.fromUnquantized, cost);
      actual = unquantized_->output(index);
    }
    if (auto expected = call.expected.find(index); expected != call.expected.end())
      add(outcome.fromExpected, traits_[index].isRandom ? compareDraws(actual, expected->second)
                                                        : measure(index, actual, expected->second));
  }
  if (differingCount_ == 0 && !outcome.matchesCpu())
    differingCount_ = history_.size();
  isSpent_ = isSpent_ || (!outcome.failure.empty() && !graph().updates.empty());
  return outcome;
}

Deviation Comparer::measure(size_t output, const pumice_value &actual, const pumice_value &wanted) {
  Deviation deviation = measureDeviation(
      actual, wanted, {.tolerance = tolerance_, .isRounded = traits_[output].isRounded});
  // A tiny error is no excuse in itself, since a result that underflows has one too.
  if (deviation.agrees || !deviation.mismatch.empty() ||
      deviation.largestError > tolerance_ * kNoiseScale)
    return deviation;
  wasNoisy_[output] = wasNoisy_[output] || isNoisy(output);
  if (wasNoisy_[output] || deviation.largestMagnitude == 0) {
    deviation.agrees = true;
    deviation.excuse = "it is zero but for rounding";
  }
  return deviation;
}

bool Comparer::isNoisy(size_t output) {
  if (!nudged_)
    nudged_.emplace(Runner::instanceOf(reference_.program()));
  try {
    while (nudgedCount_ < history_.size())
      runNudged(*nudged_, history_[nudgedCount_++], nudgedInputs_);
    return !measureDeviation(
                nudged_->output(output), reference_.output(output),
                {.tolerance = tolerance_ * kNoiseShare, .isRounded = traits_[output].isRounded})
                .agrees;
  } catch (const runtime::Error &) {
    return false;
  }
}

} // namespace pumice
