#pragma once

#include "Measure.h"
#include "Runner.h"
#include "Traits.h"

namespace pumice {

/// Makes the same calls on a program and on its references, so that their states keep in step.
class Comparer {
public:
  Comparer(const Model &model, const VerifyOptions &options);

  const Runner &candidate() const { return candidate_; }
  /// It takes and gives what the candidate does.
  const runtime::Program &referenceProgram() const { return reference_.program(); }
  /// As the reference runs it.
  const Graph &graph() const { return reference_.compilation().module->entry(); }
  double tolerance() const { return tolerance_; }
  /// The calls that both sides were given, up to the first that differed, or none if none did.
  std::span<const TestCall> callsToDifference() const {
    return std::span(history_).first(differingCount_);
  }
  /// Whether a failed call may have spoilt the program's state.
  bool isSpent() const { return isSpent_; }

  /// A call that the reference refuses is an error.
  CallOutcome compare(const TestCall &call);
  /// Takes the first of the attempts that the reference answers without NaNs, or else at all.
  CallOutcome compareAny(const std::function<TestCall(int)> &attempt, int attempts);
  /// Repeats the last `cycle` calls thousands of times, as long as the model takes them. Gives the
  /// first that differs, or else the last.
  std::optional<CallOutcome> runLong(size_t cycle);

private:
  bool referenceHasNans() const;
  /// Follows a call that the reference has just made.
  CallOutcome judge(const TestCall &call);
  Deviation measure(size_t output, const pumice_value &actual, const pumice_value &wanted);
  bool isNoisy(size_t output);

  const VerifyOptions &options_;
  Runner candidate_;
  Runner reference_;
  std::unique_ptr<Runner> unquantized_;
  std::vector<OutputTraits> traits_;
  double tolerance_;
  std::vector<TestCall> history_;
  size_t differingCount_ = 0;
  bool isSpent_ = false;
  /// The reference again, given the first so many calls with their last bits changed.
  std::optional<runtime::Instance> nudged_;
  std::vector<Nudged> nudgedInputs_;
  size_t nudgedCount_ = 0;
  std::vector<bool> wasNoisy_;
};

} // namespace pumice
