#include "Call.h"
#include "Progress.h"
#include "RuntimeFlags.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"

#include <filesystem>
#include <random>

namespace pumice::cli {
namespace {

namespace fs = std::filesystem;

/// New results appear at once. Those that replace a file wait until the whole command has worked.
class ResultFolder {
public:
  ResultFolder(std::string folder, std::span<const std::string> calls)
      : folder_(std::move(folder)) {
    std::map<std::string, std::string> callOf;
    std::error_code absent;
    for (const std::string &call : calls) {
      std::string result = resultPath(call);
      const std::string &other = callOf.try_emplace(result, call).first->second;
      if (other != call && !fs::equivalent(other, call, absent))
        fail(ErrorKind::Usage, "the results of '", other, "' and '", call, "' would both be '",
             result, "'. Rename one call.");
      if (fs::equivalent(result, call, absent))
        fail(ErrorKind::Usage, "the result would replace the call '", call,
             "'. Give -o another folder.");
    }
  }

  ResultFolder(const ResultFolder &) = delete;
  ResultFolder &operator=(const ResultFolder &) = delete;
  ~ResultFolder() {
    std::error_code absent;
    for (const auto &[path, temporary] : replacements_)
      fs::remove(temporary, absent);
  }

  void write(const std::string &call, const Arrays &arrays) {
    std::error_code error;
    fs::create_directories(folder_, error);
    check(folder_, error);
    std::string path = resultPath(call);
    if (fs::is_regular_file(path, error))
      path = replacements_.try_emplace(path, concat(path, ".", std::random_device()(), ".tmp"))
                 .first->second;
    writeArrays(path, arrays);
  }

  void commit() const {
    for (const auto &[path, temporary] : replacements_) {
      std::error_code error;
      fs::rename(temporary, path, error);
      check(path, error);
    }
  }

private:
  static void check(const std::string &path, std::error_code error) {
    if (error)
      fail(ErrorKind::BadInput, "cannot write '", path, "': ", error.message());
  }

  std::string resultPath(const std::string &call) const {
    return (folder_ / fs::path(call).filename()).string();
  }

  std::string folder_;
  /// From a result to its temporary name.
  std::map<std::string, std::string> replacements_;
};

class Run : public Command {
public:
  void declare(Parameters &parameters) override {
    flags_.declare(parameters);
    parameters.add(calls_, {.names = "CALL",
                            .help = "A .npz of inputs, by name or as arr_0, arr_1, ..., or a lone "
                                    ".npy. State carries over from one call to the next",
                            .required = true});
    parameters.add(folder_, {.names = "-o,--output",
                             .help = "The folder for the results, each under its call's file name",
                             .value = "DIR",
                             .required = true});
    parameters.add(poison_, {.names = "--poison",
                             .help = "Fill scratch and output memory with NaNs before each call"});
    parameters.add(
        seed_, {.names = "--seed", .help = "For random operators; 0 by default", .value = "N"}, 0);
    parameters.add(loadState_, {.names = "--load-state",
                                .help = "Start from a state that --save-state wrote",
                                .value = "FILE"});
    parameters.add(saveState_, {.names = "--save-state",
                                .help = "Write the model's state after the last call",
                                .value = "FILE"});
    parameters.add(resetState_,
                   {.names = "--reset-state",
                    .help = "Start every call from the first state, instead of carrying it over"});
  }

  int run() override {
    ResultFolder results(folder_, calls_);
    std::optional<OutputFile> stateFile;
    if (saveState_)
      stateFile.emplace(*saveState_);
    std::string firstState = loadState_ ? readFile(*loadState_) : "";

    Progress progress("Loading " + flags_.path());
    runtime::Program program = flags_.load();
    pumice_instance_options options = flags_.instanceOptions();
    options.poison = poison_ ? 1 : 0;
    runtime::Instance instance(program, options);

    for (const std::string &path : calls_) {
      progress.update("Running " + path);
      if (&path == &calls_.front() || resetState_)
        start(instance, firstState);
      Call call(program, path);
      call.run(instance);
      results.write(path, resultsOf(program, instance));
    }
    if (stateFile) {
      stateFile->write(instance.saveState());
      stateFile->commit();
    }
    results.commit();
    return 0;
  }

private:
  void start(runtime::Instance &instance, const std::string &state) const {
    if (loadState_ &&
        pumice_instance_restore_state(instance.get(), state.data(), state.size()) != PUMICE_OK)
      fail(ErrorKind::BadInput, *loadState_, ": ", pumice_last_error());
    if (!loadState_ && resetState_)
      instance.resetState();
    if (seed_)
      instance.setSeed(*seed_);
  }

  RuntimeFlags flags_;
  std::vector<std::string> calls_;
  std::string folder_;
  bool poison_ = false;
  std::optional<int64_t> seed_;
  std::optional<std::string> loadState_;
  std::optional<std::string> saveState_;
  bool resetState_ = false;
};

const Registration<Run> kRun({
    .name = "run",
    .summary = "Run a program on inputs saved by NumPy",
    .examples = "pumice run model.pumice call.npz -o results\n"
                "pumice run chat.pumice prompt.npz -o results --save-state prompt.state\n"
                "pumice run chat.pumice token.npz -o results --load-state prompt.state",
});

} // namespace
} // namespace pumice::cli
