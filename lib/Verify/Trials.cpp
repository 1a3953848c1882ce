#include "Trials.h"

#include "pumice/Support/ProgressBar.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace pumice {
namespace {

/// Trials read about so many weights in all, but there are never fewer than the next.
constexpr double kWeightsRead = 1e9;
constexpr double kFewestTrials = 16;

using Trial = std::vector<size_t>;
/// For each call, the elements of each result.
using TrialResults = std::vector<std::vector<float>>;

std::vector<Trial> planTrials(const Graph &graph, std::span<const Suspect> suspects) {
  std::vector<double> sizes;
  std::map<std::string, Trial> roles;
  for (const Suspect &suspect : suspects) {
    const CandidateWeight &candidate = suspect.watched->candidate;
    roles[suspect.watched->role].push_back(sizes.size());
    sizes.push_back(
        static_cast<double>(WeightMatrix(graph[candidate.weight], candidate.axis).size()));
  }
  double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  auto most = static_cast<size_t>(std::max(kWeightsRead / total, kFewestTrials));
  size_t rolesTogether = suspects.size() <= most ? 1 : (roles.size() + most - 1) / most, number = 0;

  // A trial's weights are decoded into memory, so it takes at most a quarter of them.
  std::vector<Trial> trials;
  double size = 0;
  for (const auto &[role, members] : roles) {
    bool startsAnew = number++ % rolesTogether == 0;
    for (size_t member : members) {
      if (std::exchange(startsAnew, false) || suspects.size() <= most ||
          size + sizes[member] > total / 4) {
        trials.emplace_back();
        size = 0;
      }
      trials.back().push_back(member);
      size += sizes[member];
    }
  }
  return trials;
}

std::optional<TrialResults> resultsOfCalls(ProbedModel &model, const WeightProbes &probes,
                                           std::span<const TypicalCall> calls) {
  TrialResults results;
  model.restart();
  for (const TypicalCall &call : calls) {
    if (!model.tryToRun(call))
      break;
    for (size_t probe : probes.results)
      results.emplace_back(model.probe(probe).begin(), model.probe(probe).end());
  }
  return results.empty() ? std::nullopt : std::optional(std::move(results));
}

/// A result that is lost altogether counts as 1.
double harmTo(const TrialResults &exact, const std::optional<TrialResults> &results) {
  if (!results || results->size() != exact.size())
    return 1;
  double harm = 0;
  for (size_t index = 0; index < exact.size(); ++index) {
    const std::vector<float> &expected = exact[index], &actual = (*results)[index];
    double errors = 0, squares = 0;
    for (size_t i = 0; i < expected.size() && expected.size() == actual.size(); ++i) {
      if (std::isfinite(expected[i])) {
        errors += (double{actual[i]} - expected[i]) * (double{actual[i]} - expected[i]);
        squares += double{expected[i]} * expected[i];
      }
    }
    if (errors != 0 || expected.size() != actual.size())
      harm += errors < squares ? errors / squares : 1;
  }
  return harm / static_cast<double>(exact.size());
}

} // namespace

std::optional<std::vector<double>>
measureHarm(ProbedModel &model, const WeightProbes &probes, std::span<const Suspect> suspects,
            std::span<const TypicalCall> calls,
            const std::function<void(const std::string &)> &onStage) {
  std::optional<TrialResults> exact = resultsOfCalls(model, probes, calls);
  if (!exact)
    return std::nullopt;
  std::vector<double> harms(suspects.size());
  std::vector<Trial> trials = planTrials(probes.graph, suspects);
  double done = 0;
  for (const Trial &trial : trials) {
    onStage(progressBar("Measuring errors", done++, static_cast<double>(trials.size())));
    std::vector<WeightMatrix::Storage> decoded;
    double ownErrors = 0;
    for (size_t member : trial) {
      const CandidateWeight &candidate = suspects[member].watched->candidate;
      const PackedWeight &packed = *suspects[member].packed;
      decoded.push_back(WeightMatrix(probes.graph[candidate.weight], candidate.axis)
                            .storageWith([&](int64_t row, std::span<float> weights) {
                              packed.decodeRow(row, weights);
                            }));
      model.substitute(candidate.weight, decoded.back().get());
      ownErrors += packed.squaredError;
    }
    double harm = harmTo(*exact, resultsOfCalls(model, probes, calls));
    for (size_t member : trial) {
      model.substitute(suspects[member].watched->candidate.weight, nullptr);
      harms[member] = ownErrors > 0 ? harm * suspects[member].packed->squaredError / ownErrors : 0;
    }
  }
  return harms;
}

} // namespace pumice
