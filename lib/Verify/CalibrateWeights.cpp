// Packs a model's weights with what its calls show: which channels are large, and which weights
// matter.
#include "MadeUpCalls.h"
#include "Trials.h"
#include "pumice/Quantize/Allocation.h"
#include "pumice/Report/Wording.h"
#include "pumice/Support/ProgressBar.h"
#include "pumice/cpu/Parallel.h"

#include <algorithm>

namespace pumice {
namespace {

/// Random tokens show which channels are large, but more than so many show little more.
constexpr int64_t kMadeUpRows = 256;
constexpr int64_t kTrialRows = 32;
constexpr size_t kMostTrialCalls = 8;

/// Thrown through a lowering that has no weight left to learn about.
struct NothingToLearn {};

class WeightStudy {
public:
  WeightStudy(const Model &model, const CompileOptions &options, std::span<const TypicalCall> given)
      : options_(options), quantization_(options.quantization.value()), given_(given),
        model_(model, options, [this](Module &module) { return addProbes(module); }) {}

  void run() {
    cpu::KeptHelpers helpers;
    std::vector<TypicalCall> trialCalls = given_.empty() ? watchMadeUpCalls() : watchGivenCalls();
    findMetrics();
    std::vector<std::pair<Subject *, int>> widths;
    for (Subject &subject : subjects_)
      widths.emplace_back(&subject, subject.watched->candidate.bits);
    packAll("Quantizing weights", widths);
    widen(trialCalls);

    for (Subject &subject : subjects_) {
      int64_t samples = subject.reading->moments.samples();
      if (samples == 0)
        subject.packed.reason += "; fitted to the weights alone";
      else
        subject.packed.reason += concat(
            given_.empty() ? "; fitted to " : "; fitted and compensated for ",
            counted(samples, "row"), " of ", given_.empty() ? "made-up" : "calibration", " calls");
      quantization_.library->packed[subject.watched->candidate.key] =
          std::make_shared<PackedWeight>(std::move(subject.packed));
    }
  }

private:
  /// Activations that one or more weights multiply.
  struct Reading {
    const WeightProbes::Watched *watched;
    Moments moments;
    Metric metric;
  };
  struct Subject {
    const WeightProbes::Watched *watched;
    WeightMatrix matrix;
    Reading *reading;
    PackedWeight packed;
  };

  std::vector<ValueId> addProbes(Module &module) {
    // The lowering itself says what is wrong with the flags.
    std::vector<CandidateWeight> candidates =
        findCandidates(module, quantization_, FlagUses::ofSeveralModels());
    std::erase_if(candidates,
                  [](const CandidateWeight &candidate) { return candidate.key.empty(); });
    probes_ = addWeightProbes(module, candidates);
    for (const WeightProbes::Watched &watched : probes_.weights) {
      const CandidateWeight &candidate = watched.candidate;
      if (quantization_.library->packed.contains(candidate.key))
        continue;
      WeightMatrix matrix(probes_.graph[candidate.weight], candidate.axis);
      std::pair key(watched.activations, watched.isLookedUp ? matrix.columns() : 0);
      if (!readings_.contains(key))
        readings_.emplace(key, Reading{&watched,
                                       {matrix.columns(), quantization_.groupSize,
                                        !given_.empty() && !watched.activations.empty()}});
      subjects_.push_back({&watched, matrix, &readings_.at(key)});
    }
    if (subjects_.empty())
      throw NothingToLearn();
    return probes_.probes;
  }

  /// Gives how many rows most of the products have had so far.
  int64_t takeActivations() {
    std::vector<int64_t> counts;
    for (auto &[key, reading] : readings_) {
      for (size_t probe : reading.watched->activations)
        reading.moments.add(model_.probe(probe));
      if (!reading.watched->activations.empty())
        counts.push_back(reading.moments.samples());
    }
    std::ranges::sort(counts);
    return counts.empty() ? kMadeUpRows : counts[counts.size() / 2];
  }

  // These two give the calls for the trials.
  std::vector<TypicalCall> watchGivenCalls() {
    std::vector<TypicalCall> first;
    int64_t rows = 0;
    double done = 0;
    for (const TypicalCall &call : given_) {
      options_.onStage(
          progressBar("Running the calibration calls", done++, static_cast<double>(given_.size())));
      if (rows < kTrialRows && first.size() < kMostTrialCalls)
        first.push_back(call);
      model_.run(call);
      rows = takeActivations();
    }
    return first;
  }

  std::vector<TypicalCall> watchMadeUpCalls() {
    options_.onStage("Running made-up calls");
    MadeUpCalls maker(probes_);
    for (int attempt = 0; attempt < CallGenerator::kAttempts; ++attempt) {
      int64_t rows = 0;
      model_.restart();
      for (const TypicalCall &call : maker.make(kMadeUpRows, attempt)) {
        if (!model_.tryToRun(call))
          break;
        rows = takeActivations();
      }
      if (rows > 0)
        return maker.make(kTrialRows, attempt);
    }
    return {};
  }

  void findMetrics() {
    options_.onStage("Weighing the channels");
    std::vector<Reading *> all;
    for (auto &[key, reading] : readings_)
      all.push_back(&reading);
    cpu::forEachTask(std::ssize(all), given_.empty() ? 1 : cpu::workersFor(INFINITY),
                     [&](int64_t index, size_t) {
                       all[index]->metric =
                           all[index]->moments.finish(all[index]->watched->isLookedUp);
                     });
  }

  void packAll(std::string_view activity, std::span<const std::pair<Subject *, int>> widths) const {
    double done = 0, total = 0;
    for (auto [subject, bits] : widths)
      total += static_cast<double>(subject->matrix.size());
    for (auto [subject, bits] : widths) {
      options_.onStage(progressBar(activity, done, total));
      subject->packed =
          pack(subject->matrix, bits, quantization_.groupSize, subject->reading->metric);
      subject->packed.reason = subject->watched->candidate.reason;
      done += static_cast<double>(subject->matrix.size());
    }
  }

  void widen(std::span<const TypicalCall> calls) {
    std::vector<Subject *> narrow;
    std::vector<Suspect> suspects;
    for (Subject &subject : subjects_) {
      if (subject.packed.bits == 4) {
        narrow.push_back(&subject);
        suspects.push_back({subject.watched, &subject.packed});
      }
    }
    std::optional<std::vector<double>> harms =
        narrow.size() < 2 ? std::nullopt
                          : measureHarm(model_, probes_, suspects, calls, options_.onStage);
    if (!harms)
      return;

    std::vector<Sensitivity> sensitivities;
    double size = 0, harm = 0;
    for (size_t index = 0; index < narrow.size(); ++index) {
      size += static_cast<double>(
          sensitivities.emplace_back(narrow[index]->matrix.size(), (*harms)[index]).size);
      harm += (*harms)[index];
    }
    std::vector<int> bits = allocateBits(sensitivities, quantization_.groupSize);
    std::vector<std::pair<Subject *, int>> wider;
    for (size_t index = 0; index < narrow.size(); ++index)
      if (bits[index] > 4)
        wider.emplace_back(narrow[index], bits[index]);
    packAll("Widening some weights", wider);
    for (size_t index = 0; index < narrow.size() && harm > 0; ++index)
      narrow[index]->packed.reason = concat(
          "with 4 bits it causes ", roughly(100 * (*harms)[index] / harm),
          "% of the results' error, and holds ",
          roughly(100 * static_cast<double>(sensitivities[index].size) / size), "% of the weights");
  }

  const CompileOptions &options_;
  const Quantization &quantization_;
  std::span<const TypicalCall> given_;
  WeightProbes probes_;
  std::map<std::pair<std::vector<size_t>, int64_t>, Reading> readings_;
  std::vector<Subject> subjects_;
  ProbedModel model_;
};

} // namespace

void calibrateWeights(const Model &model, const CompileOptions &options,
                      std::span<const TypicalCall> calls) {
  // Eight bits lose too little for made-up calls to be worth their time.
  if (calls.empty() && options.quantization.value().format == WeightFormat::Int8)
    return;
  options.onStage("Reading the weights");
  try {
    WeightStudy(model, options, calls).run();
  } catch (const NothingToLearn &) {
    return;
  }
}

} // namespace pumice
