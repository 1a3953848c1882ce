// Times whole programs, one for each rank of candidate, so that every tile is measured with its
// real operands, its epilogue and whatever the kernel before it left in the caches.
#include "AdbProgram.h"
#include "Call.h"
#include "FileClaims.h"
#include "LoweringFlags.h"
#include "SampleInputs.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"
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

/// Microseconds for each tile of a problem, in the order of the estimates.
using Timings = std::vector<std::pair<std::string, double>>;

class Tune : public Command {
public:
  void declare(Parameters &parameters) override {
    parameters.add(output_, {"-o,--output", "The target file to write", "TARGET.json"});
    parameters.add(candidates_,
                   {"--candidates", "Tiles to try for each product; by default 24", "N"}, 1, 1000);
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
    for (const auto &[problem, timings] : timings_)
      target.tuning[problem] = std::ranges::min(timings, {}, &Timings::value_type::second).first;
    file.write(toJson(target));
    file.commit();
    json_ ? printJson() : printTable();
    return 0;
  }

private:
  Target measureAll() {
    Progress progress("Reading the model");
    std::unique_ptr<AdbSession> adb = adb_.connect();
    CompileOptions options = flags_.options(progress, {}, adb.get());
    options.onStage = [](const std::string &) {};
    Model model = flags_.import();
    llvm::SmallString<128> path;
    if (std::error_code error = llvm::sys::fs::createTemporaryFile("pumice-tune", "pumice", path))
      fail(ErrorKind::BadInput, "cannot create a temporary file: ", error.message());
    llvm::FileRemover remover(path);

    int64_t count = candidates_.value_or(24);
    for (int64_t rank = 0; rank < count; ++rank) {
      std::string bar(20 * rank / count, '#');
      bar.resize(20, '.');
      progress.update(concat("Timing tiles [", bar, "] ", rank + 1, " of ", count));
      options.tileRank = rank;
      Compilation compilation = compile(model, options);
      if (compilation.tileChoices.empty())
        break;
      OutputFile program(path.str().str());
      compilation.program.value().write(program);
      program.commit();
      std::string file(path);
      record(adb ? profileOverAdb(*adb, file, callPath_) : measure(file), compilation.tileChoices);
    }
    return options.target;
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

  void record(KernelSeconds seconds, const std::map<std::string, TileChoice> &choices) {
    for (auto &[kernel, samples] : seconds) {
      // Interruptions only ever add time, so a low quantile is steadier than the median.
      std::ranges::sort(samples);
      if (auto choice = choices.find(kernel); choice != choices.end())
        timings_[choice->second.problem].emplace_back(choice->second.tile,
                                                      samples[samples.size() / 4] * 1e6);
    }
  }

  void printTable() const {
    llvm::outs() << llvm::formatv("{0,12} {1,12}  {2,-22} {3}\n", "estimated us", "fastest us",
                                  "tile", "problem");
    for (const auto &[problem, timings] : timings_) {
      auto [tile, fastest] = std::ranges::min(timings, {}, &Timings::value_type::second);
      llvm::outs() << llvm::formatv("{0,12:F1} {1,12:F1}  {2,-22} {3}\n", timings[0].second,
                                    fastest, tile, problem);
    }
  }

  void printJson() const {
    auto rows = nlohmann::json::array();
    for (const auto &[problem, timings] : timings_)
      for (const auto &[tile, microseconds] : timings)
        rows.push_back({{"problem", problem}, {"tile", tile}, {"microseconds", microseconds}});
    llvm::outs() << nlohmann::json{{"timings", rows}}.dump() << "\n";
  }

  LoweringFlags flags_{"native"};
  AdbFlags adb_;
  std::optional<std::string> output_;
  std::optional<std::string> callPath_;
  std::optional<int64_t> candidates_;
  bool json_ = false;
  std::map<std::string, Timings> timings_;
};

const Registration<Tune> tuneRegistration(
    {.name = "tune",
     .summary = "Time the tiles of a model's products on this device, into a target file",
     .examples =
         "pumice tune model.pt2 --precision fp16 -o tuned.json\n"
         "pumice tune other.pt2 call.npz --precision fp16 --target tuned.json -o tuned.json\n"
         "pumice lower model.pt2 --precision fp16 --target tuned.json"});

} // namespace
} // namespace pumice::cli
