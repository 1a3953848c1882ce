// Times whole programs, one for each rank of candidate, so that every one is measured with its
// real operands, its epilogue and whatever the kernel before it left in the caches.
#include "AdbProgram.h"
#include "Call.h"
#include "FileClaims.h"
#include "LoweringFlags.h"
#include "SampleInputs.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/Target/Profiles.h"

#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/FormatVariadic.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>

namespace pumice::cli {
namespace {

/// Long enough for a GPU to raise its clocks.
constexpr std::chrono::milliseconds kTimeForEachCandidate{120};
constexpr int kFewestTrials = 3;

/// Microseconds for each candidate of a problem, in the order of the estimates.
using Timings = std::vector<std::pair<std::string, double>>;

enum class Stage : uint8_t { Algorithms, Schedules };
constexpr int64_t kMostAlgorithms = 6;

/// A choice, and the names of the dispatches whose time it takes.
struct Trial {
  std::string problem;
  std::string choice;
  std::vector<std::string> kernels;
  int64_t rounds = 1;
};

std::vector<Trial> algorithmsOf(const Compilation &compilation) {
  std::vector<Trial> trials;
  for (const auto &[name, sources, decision] : compilation.device.algorithms) {
    Trial &trial = trials.emplace_back(decision.problem, toString(decision.chosen));
    for (const DeviceKernel &kernel : compilation.device.kernels)
      if (std::ranges::find_first_of(kernel.nodes, sources) != kernel.nodes.end())
        trial.kernels.push_back(kernel.kind);
  }
  return trials;
}

std::vector<Trial> schedulesOf(const Compilation &compilation) {
  std::vector<Trial> trials;
  for (const CompiledGraph &compiled : compilation.entryPoint.plans.back().graphs)
    for (const std::vector<Variant> &variants : compiled.code.variants)
      for (const auto &[schedule, shader, pushed] : variants)
        trials.push_back({schedule.decision.problem,
                          toString(schedule.decision.chosen),
                          {schedule.description()},
                          schedule.rounds.empty() ? 1 : typicalValue(schedule.rounds[0])});
  return trials;
}

class Tune : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(output_, {"-o,--output", "The target file to write", "TARGET.json"});
    parameters.add(candidates_,
                   {"--candidates", "Candidates to try for each problem; by default 24", "N"}, 1,
                   1000);
    parameters.add(json_, {.names = "--json", .help = "Print every timing as JSON"});
    flags_.declare(parameters);
    adb_.declare(parameters);
    parameters.add(callPath_,
                   {.names = "CALL", .help = "Inputs, as for `run`. Without it they are made up"});
  }

  int run() override {
    if (!output_)
      fail(ErrorKind::Usage, "name the target file to write, as in -o tuned.json");
    flags_.checkOutput(*output_, "the target", /*isTarget=*/true);
    claimInput(callPath_.value_or(""));
    OutputFile file(*output_);
    Target target = measureAll();
    file.write(toJson(target));
    file.commit();
    json_ ? printJson() : printTable();
    return 0;
  }

private:
  Target measureAll() {
    Progress progress("Reading the model");
    phone_ = adb_.connect();
    CompileOptions options = flags_.options(progress, {}, phone_.get());
    options.onStage = [](const std::string &) {};
    Model model = flags_.import();
    flags_.calibrate(model, {}, options);
    // An algorithm decides which kernels there are, so those are settled first.
    timeEachRank(model, options, Stage::Algorithms, progress);
    timeEachRank(model, options, Stage::Schedules, progress);
    return options.target;
  }

  void timeEachRank(const Model &model, CompileOptions &options, Stage stage, Progress &progress) {
    llvm::SmallString<128> path;
    if (std::error_code error = llvm::sys::fs::createTemporaryFile("pumice-tune", "pumice", path))
      fail(ErrorKind::BadInput, "cannot create a temporary file: ", error.message());
    llvm::FileRemover remover(path);

    bool isAlgorithms = stage == Stage::Algorithms;
    int64_t count = std::min(candidates_.value_or(24), isAlgorithms ? kMostAlgorithms : INT64_MAX);
    std::set<std::string> tried;
    for (int64_t rank = 0; rank < count; ++rank) {
      std::string bar(20 * rank / count, '#');
      bar.resize(20, '.');
      progress.update(concat("Timing ", isAlgorithms ? "algorithms [" : "schedules [", bar, "] ",
                             rank + 1, " of ", count));
      CompileOptions ranked = options;
      ranked.target.plans.clear();
      (isAlgorithms ? ranked.algorithms : ranked.schedules) = {.rank = rank};
      Compilation compilation = compile(model, ranked);
      std::vector<Trial> trials =
          isAlgorithms ? algorithmsOf(compilation) : schedulesOf(compilation);
      std::erase_if(trials, [&](const Trial &trial) {
        return !tried.insert(concat(trial.problem, trial.choice)).second;
      });
      if (trials.empty())
        break;
      OutputFile program(path.str().str());
      compilation.program.value().write(program);
      program.commit();
      std::string file(path);
      record(phone_ ? profileOverAdb(*phone_, file, callPath_) : measure(file), trials);
    }
    for (const auto &[problem, timings] : timings_)
      options.target.tuning[problem] =
          std::ranges::min(timings, {}, &Timings::value_type::second).first;
  }

  KernelSeconds measure(const std::string &path) const {
    runtime::Program program(path);
    runtime::Instance instance(program, {.profile = 1});
    Call call(program, callPath_ ? readArrays(*callPath_) : sampleInputs(path, 1),
              callPath_.value_or("made-up inputs (give a CALL.npz instead)"));
    KernelSeconds seconds;
    auto deadline = std::chrono::steady_clock::now() + kTimeForEachCandidate;
    for (int calls = 0; calls < kFewestTrials || std::chrono::steady_clock::now() < deadline;
         ++calls) {
      instance.resetState();
      call.run(instance);
      for (size_t index = 0; index < instance.timingCount(); ++index)
        seconds[instance.timing(index).kernel].push_back(instance.timing(index).seconds);
    }
    return seconds;
  }

  void record(KernelSeconds seconds, const std::vector<Trial> &trials) {
    for (const Trial &trial : trials) {
      double total = 0;
      for (const std::string &kernel : trial.kernels) {
        // Interruptions only ever add time, so a low quantile is steadier than the median.
        std::vector<double> &samples = seconds[kernel];
        std::ranges::sort(samples);
        total +=
            samples.empty() ? 0 : samples[samples.size() / 4] * static_cast<double>(trial.rounds);
      }
      if (total > 0)
        timings_[trial.problem].emplace_back(trial.choice, total * 1e6);
    }
  }

  void printTable() const {
    llvm::outs() << llvm::formatv("{0,12} {1,12}  {2,-44} {3}\n", "estimated us", "fastest us",
                                  "problem", "choice");
    for (const auto &[problem, timings] : timings_) {
      auto [choice, fastest] = std::ranges::min(timings, {}, &Timings::value_type::second);
      llvm::outs() << llvm::formatv("{0,12:F1} {1,12:F1}  {2,-44} {3}\n", timings[0].second,
                                    fastest, problem, choice);
    }
  }

  void printJson() const {
    auto rows = nlohmann::json::array();
    for (const auto &[problem, timings] : timings_)
      for (const auto &[choice, microseconds] : timings)
        rows.push_back({{"problem", problem}, {"tile", choice}, {"microseconds", microseconds}});
    llvm::outs() << nlohmann::json{{"timings", rows}}.dump() << "\n";
  }

  LoweringFlags flags_{"native"};
  AdbFlags adb_;
  std::optional<std::string> output_;
  std::optional<std::string> callPath_;
  std::optional<int64_t> candidates_;
  std::unique_ptr<AdbSession> phone_;
  bool json_ = false;
  std::map<std::string, Timings> timings_;
};

const Registration<Tune> tuneRegistration(
    {.name = "tune",
     .summary = "Time a model's algorithms and schedules on this device, into a target file",
     .examples =
         "pumice tune model.pt2 --precision fp16 -o tuned.json\n"
         "pumice tune other.pt2 call.npz --precision fp16 --target tuned.json -o tuned.json\n"
         "pumice lower model.pt2 --precision fp16 --target tuned.json"});

} // namespace
} // namespace pumice::cli
