#include "pumice/Verify/Verify.h"

#include "ChooseSizes.h"
#include "Comparer.h"
#include "GenerateCalls.h"
#include "Locate.h"
#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {
namespace {

/// A long run goes round this many generated calls.
constexpr size_t kCallsInACycle = 7;

/// Gives how many of the last calls suit a long run.
size_t compareGenerated(Comparer &comparer, const Graph &graph,
                        std::vector<CallOutcome> &outcomes) {
  SizeSpace space(graph);
  ChosenSizes chosen = chooseSizes(comparer.graph(), space);
  if (chosen.spanning.empty())
    fail(ErrorKind::BadInput, "found no sizes that the model's guards admit. Give it real inputs ",
         "in a CALL.npz.");
  CallGenerator generator(comparer.graph(), space);
  auto compare = [&](const SizeChoice &sizes, Level level) {
    if (comparer.isSpent())
      return;
    outcomes.push_back(
        comparer.compareAny([&](int attempt) { return generator.generate(sizes, level, attempt); },
                            CallGenerator::kAttempts));
  };
  for (const SizeChoice &sizes : chosen.spanning)
    compare(sizes, Level::Usual);
  if (std::ranges::none_of(outcomes, [](const CallOutcome &call) { return call.skipped.empty(); }))
    fail(ErrorKind::BadInput, "the model accepts no generated call (", outcomes[0].skipped,
         "). Give it real inputs in a CALL.npz.");
  for (const SizeChoice &sizes : chosen.empty)
    compare(sizes, Level::Usual);
  for (Level level : {Level::Quiet, Level::Loud})
    if (generator.feels(level))
      compare(chosen.modest, level);

  // These open the long run, so only one that fails is worth showing.
  size_t cycle = 0;
  for (size_t count = 0; count < kCallsInACycle && !comparer.graph().updates.empty() &&
                         comparer.callsToDifference().empty();
       ++count) {
    compare(chosen.modest, Level::Offset);
    cycle += outcomes.back().skipped.empty() ? 1 : 0;
    if (outcomes.back().matchesCpu() && outcomes.back().isWithinLimit())
      outcomes.pop_back();
  }
  return cycle;
}

} // namespace

bool CallOutcome::matchesCpu() const {
  return failure.empty() && std::ranges::all_of(fromCpu, &Deviation::agrees);
}

bool CallOutcome::matchesExpected() const {
  return std::ranges::all_of(fromExpected, &Deviation::agrees);
}

bool CallOutcome::isWithinLimit() const {
  return std::ranges::all_of(fromUnquantized, &Deviation::agrees);
}

bool Verification::passed() const {
  return std::ranges::all_of(calls, [](const CallOutcome &call) {
    return call.matchesCpu() && call.matchesExpected() && call.isWithinLimit();
  });
}

Verification verify(const Model &model, const VerifyOptions &options) {
  Comparer comparer(model, options);
  const Runner &candidate = comparer.candidate();
  std::vector<TestCall> calls = options.calls(comparer.referenceProgram());
  // The program's own graph has the guards that its target adds.
  const Graph &graph =
      options.programPath.empty() ? candidate.compilation().module->entry() : comparer.graph();
  Verification verification{.device = candidate.deviceName(),
                            .programPath = options.programPath,
                            .tolerance = comparer.tolerance(),
                            .quantizationLimit = options.quantizationLimit,
                            .narrowing = findNarrowing(model, graph)};

  for (const TestCall &call : calls) {
    options.compile.onStage(concat("Running ", call.name));
    if (!comparer.isSpent())
      verification.calls.push_back(comparer.compare(call));
  }
  size_t cycle =
      calls.empty() ? compareGenerated(comparer, graph, verification.calls) : calls.size();
  if (cycle > 0 && !graph.updates.empty() && verification.passed())
    if (std::optional<CallOutcome> outcome = comparer.runLong(cycle))
      verification.calls.push_back(*outcome);

  if (comparer.callsToDifference().empty())
    return verification;
  std::optional<Compilation> fresh;
  if (!options.programPath.empty())
    fresh = compile(model, options.compile);
  locateDifference(model, options, fresh ? *fresh : candidate.compilation(),
                   comparer.callsToDifference(), verification);
  return verification;
}

} // namespace pumice
