// Measures the harm that quantizing each weight does to a model's results.
#pragma once

#include "ProbedModel.h"
#include "WeightProbes.h"
#include "pumice/Quantize/Pack.h"

namespace pumice {

struct Suspect {
  const WeightProbes::Watched *watched;
  const PackedWeight *packed;
};

/// For each suspect, the squared error of the results, as a share of their squares, when it alone
/// is quantized. In a large model, those of one role are tried together, and share the harm by
/// their own errors. Nothing if the model refuses the calls.
std::optional<std::vector<double>>
measureHarm(ProbedModel &model, const WeightProbes &probes, std::span<const Suspect> suspects,
            std::span<const TypicalCall> calls,
            const std::function<void(const std::string &)> &onStage);

} // namespace pumice
