// The values to watch in order to quantize a model's weights well.
#pragma once

#include "pumice/Quantize/Candidates.h"

namespace pumice {

struct WeightProbes {
  struct Watched {
    CandidateWeight candidate;
    /// The probes that hold its activations, with a column for each of its own.
    std::vector<size_t> activations;
    bool isLookedUp = false;
    /// Alike for the weights that have the same place in blocks of the same form.
    std::string role;
  };

  /// As it was lowered, with the probes appended.
  Graph graph;
  std::vector<ValueId> probes;
  std::vector<Watched> weights;
  /// The probes by whose change the harm of quantizing is judged.
  std::vector<size_t> results;
};

/// `candidates` are of the module's entry point. The probes of activations come first.
WeightProbes addWeightProbes(Module &module, std::span<const CandidateWeight> candidates);

} // namespace pumice
