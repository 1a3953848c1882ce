#pragma once

#include "Example.h"

namespace pumice::test {

/// The example whose entry points `note` and `ponder` share state. The second loops, with weights
/// that can be replaced. The results are PyTorch's, for the state after the first call.
class Notebook : public Example {
public:
  static constexpr int64_t kRounds = 2;

  explicit Notebook(const std::string &name = "notebook");
  Notebook(const Notebook &) = delete;
  Notebook &operator=(const Notebook &) = delete;

  /// An instance in that state, whose next call gives `pondered`.
  runtime::Instance pondering(const runtime::Program &program,
                              pumice_instance_options options = {}) const;
  /// `pondered`, from an instance that is gone.
  runtime::DeviceTensor keptResult(const runtime::Program &program) const;

  const cli::Array rows = inputs(1).at("arr_0");
  const cli::Array pondered = expected(1).at("output_0");
  /// With `pondered` as the input.
  const cli::Array ponderedTwice = expected(2).at("output_0");
  /// With `otherWeights`.
  const cli::Array ponderedOtherwise = arrays("expected1-other-weights").at("output_0");
  const std::vector<std::byte> afterFirstNote = bytes("after0.state");
  /// The input and the result of each call of `note`, by its number.
  std::map<size_t, std::pair<cli::Array, cli::Array>> notes;
  std::vector<pumice_named_value> firstWeights, otherWeights;

private:
  cli::Arrays first_ = arrays("first-weights"), other_ = arrays("other-weights");
};

/// A view of `count`, as the second input of `ponder`.
pumice_value roundsOf(const int64_t &count);
bool holds(const pumice_value &actual, const cli::Array &expected);

} // namespace pumice::test
