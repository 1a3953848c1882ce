#include "pumice/Verify/Verify.h"

#include "GenerateCalls.h"
#include "Locate.h"
#include "Measure.h"
#include "Runner.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <utility>

namespace pumice {
namespace {

constexpr double kFloatTolerance = 1e-4;
constexpr double kHalfTolerance = 2e-2;
constexpr double kBFloatTolerance = 5e-2;

double defaultTolerance(const Graph &reference, Precision precision) {
  double tolerance = precision == Precision::Fp16 ? kHalfTolerance : kFloatTolerance;
  for (ValueId id : reference.liveValues()) {
    // Weights are rounded alike on both sides.
    if (reference[id].bodies.empty())
      continue;
    if (reference[id].dtype == DType::BF16)
      return kBFloatTolerance;
    if (reference[id].dtype == DType::F16)
      tolerance = kHalfTolerance;
  }
  return tolerance;
}

CallOutcome runCall(const TestCall &call, Runner &candidate, Runner &reference, Runner *unquantized,
                    double tolerance) {
  std::optional<std::string> refusal = reference.run(call);
  if (refusal && !call.isGenerated)
    fail(ErrorKind::BadInput, *refusal);
  if (refusal)
    return {.name = call.name, .skipped = *refusal};
  if (std::optional<std::string> failure = candidate.run(call))
    return {.name = call.name, .failure = *failure};

  if (unquantized != nullptr && unquantized->run(call))
    unquantized = nullptr;

  CallOutcome outcome{call.name};
  for (size_t index = 0; index < candidate.program().outputCount(); ++index) {
    const pumice_port &port = candidate.program().output(index);
    if (port.kind == PUMICE_TEXT || port.kind == PUMICE_NONE)
      continue;
    auto measure = [&](Runner &actual, const pumice_value &wanted,
                       std::vector<Deviation> &deviations) {
      deviations.push_back(measureDeviation(actual.output(index), wanted, tolerance));
      deviations.back().name = port.name;
    };
    measure(candidate, reference.output(index), outcome.fromCpu);
    if (unquantized != nullptr)
      measure(candidate, unquantized->output(index), outcome.fromUnquantized);
    if (auto expected = call.expected.find(index); expected != call.expected.end())
      measure(unquantized != nullptr ? *unquantized : candidate, expected->second,
              outcome.fromExpected);
  }
  return outcome;
}

} // namespace

bool CallOutcome::matchesCpu() const {
  return failure.empty() && std::ranges::all_of(fromCpu, &Deviation::agrees);
}

bool CallOutcome::matchesExpected() const {
  return std::ranges::all_of(fromExpected, &Deviation::agrees);
}

bool Verification::passed() const {
  return std::ranges::all_of(
      calls, [](const CallOutcome &call) { return call.matchesCpu() && call.matchesExpected(); });
}

Verification verify(const Model &model, const VerifyOptions &options) {
  Runner candidate(model, options.compile, options.device);
  std::vector<TestCall> calls = options.calls(candidate.program());
  Runner reference = Runner::reference(model, options.compile);
  std::unique_ptr<Runner> unquantized;
  if (CompileOptions plain = options.compile; std::exchange(plain.quantization, std::nullopt))
    unquantized = std::make_unique<Runner>(Runner::reference(model, plain));
  const Graph &graph = *reference.compilation().graph;
  if (calls.empty())
    calls = generateCalls(graph);

  const pumice_device_info *device = candidate.program().device();
  Verification verification{
      .device = device != nullptr ? device->name : "",
      .tolerance = options.tolerance.value_or(defaultTolerance(graph, options.compile.precision))};
  for (const TestCall &call : calls) {
    options.compile.onStage(concat("Running ", call.name));
    verification.calls.push_back(
        runCall(call, candidate, reference, unquantized.get(), verification.tolerance));
  }
  auto wasSkipped = [](const CallOutcome &call) { return !call.skipped.empty(); };
  if (std::ranges::all_of(verification.calls, wasSkipped))
    fail(ErrorKind::BadInput, "the model accepts no generated call",
         calls.empty() ? "" : concat(" (", verification.calls[0].skipped, ")"),
         ". Give it real inputs in a CALL.npz.");

  size_t matching = std::ranges::find_if_not(verification.calls, &CallOutcome::matchesCpu) -
                    verification.calls.begin();
  if (matching < calls.size())
    locateDifference(model, options, candidate.compilation(), std::span(calls).first(matching + 1),
                     verification);
  return verification;
}

} // namespace pumice
