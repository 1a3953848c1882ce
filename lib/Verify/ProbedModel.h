#pragma once

#include "pumice/Verify/Calibrate.h"

namespace pumice {

/// A model on the CPU executor, in its own dtypes, that gives chosen values in place of its
/// outputs. Its matrices are inputs of the program, so they are read where they lie and never
/// copied.
class ProbedModel {
public:
  /// `addProbes` appends values of float32 to the lowered model, and names those to give.
  ProbedModel(const Model &model, const CompileOptions &options,
              const std::function<std::vector<ValueId>(Module &)> &addProbes);
  ProbedModel(const ProbedModel &) = delete;
  ProbedModel &operator=(const ProbedModel &) = delete;

  void run(const TypicalCall &call);
  /// False if the model refuses the call or fails in it.
  bool tryToRun(const TypicalCall &call);
  /// Valid until the next call.
  std::span<const float> probe(size_t number) const;
  /// Gives the state and the random numbers their first values.
  void restart();

  /// Later calls read this, which is laid out as the weight is, or with null the weight again.
  void substitute(ValueId weight, const std::byte *storage);

private:
  struct Loan {
    size_t input;
    DType dtype;
    int64_t count;
    TensorData data;
  };
  struct Loaded {
    std::vector<std::byte> bytes;
    runtime::Program program;

    Loaded(const Model &model, CompileOptions options, std::function<void(Module &)> edit);
  };

  void lendMatrices(Graph &graph);
  static int dropLentPages(void *self);

  /// By the weight's id.
  std::map<ValueId, Loan> loans_;
  /// Has the model's inputs alone, for a call to match its arrays to.
  Loaded signature_;
  Loaded probed_;
  runtime::Instance instance_;
};

} // namespace pumice
