#include "Call.h"
#include "FileClaims.h"
#include "NamedArrays.h"
#include "NamedPath.h"
#include "Progress.h"
#include "RuntimeFlags.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/OutputFile.h"

#include <algorithm>
#include <filesystem>

namespace pumice::cli {
namespace {

namespace fs = std::filesystem;

/// New results appear at once. Those that replace a file wait until the whole command has worked.
class ResultFolder {
public:
  ResultFolder(std::string folder, std::span<const NamedPath> calls) : folder_(std::move(folder)) {
    std::map<std::string, const NamedPath *> callOf;
    std::error_code absent;
    for (const NamedPath &call : calls) {
      std::string result = resultPath(call.path);
      auto [entry, isNew] = callOf.try_emplace(result, &call);
      const NamedPath &other = *entry->second;
      if ((other.path != call.path && !fs::equivalent(other.path, call.path, absent)) ||
          other.entryPoint != call.entryPoint)
        fail(ErrorKind::Usage, "the results of '", other.path, "' and '", call.path,
             "' would both be '", result, "'. Rename one call.");
      if (fs::equivalent(result, call.path, absent))
        fail(ErrorKind::Usage, "the result would replace the call '", call.path,
             "'. Give -o another folder.");
      claimInput(call.path);
      if (isNew)
        claimOutput(result, "a result");
    }
  }

  void write(const std::string &call, const Arrays &arrays) {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error)
      fail(ErrorKind::BadInput, "cannot write '", folder_, "': ", error.message());
    std::string path = resultPath(call);
    if (!fs::is_regular_file(path, error))
      return writeArrays(path, arrays);
    replacements_.erase(path);
    OutputFile &file = replacements_.try_emplace(path, path).first->second;
    writeArrays(file, arrays);
    file.close();
  }

  void commit() {
    for (auto &[path, file] : replacements_)
      file.commit();
  }

private:
  std::string resultPath(const std::string &call) const {
    return (folder_ / fs::path(call).filename()).string();
  }

  std::string folder_;
  std::map<std::string, OutputFile> replacements_;
};

Array stateArray(const runtime::Program &program, runtime::Instance &instance,
                 const std::string &name) {
  std::vector<pumice_port> ports = program.state();
  auto found = std::ranges::find(ports, name, &pumice_port::name);
  // The runtime refuses an unknown name.
  pumice_port port = found != ports.end() ? *found : pumice_port{};
  std::span shape(port.max_shape, port.rank);
  size_t size = pumice_dtype_size(port.dtype);
  for (int64_t extent : shape)
    size *= extent;
  std::vector<std::byte> bytes(size);
  instance.readState(name, std::span(bytes));
  return arrayOf(runtime::tensor(port.dtype, shape, std::span(bytes)));
}

class Run : public Command {
public:
  void declare(Parameters &parameters) override {
    flags_.declare(parameters);
    parameters.add(calls_, {.names = "CALL",
                            .help = "A .npz of inputs, by name or as arr_0, arr_1, ..., or a lone "
                                    ".npy. ENTRY=CALL is a call of that entry point. State carries "
                                    "over from one call to the next",
                            .required = true});
    parameters.add(folder_, {.names = "-o,--output",
                             .help = "The folder for the results, each under its call's file name",
                             .value = "DIR",
                             .required = true});
    parameters.add(poison_, {.names = "--poison",
                             .help = "Fill scratch and output memory with NaNs before each call"});
    parameters.add(
        seed_,
        {.names = "--seed", .help = "For random operators. By default, a fresh one", .value = "N"},
        0);
    parameters.add(loadState_, {.names = "--load-state",
                                .help = "Start from a state that --save-state wrote",
                                .value = "FILE"});
    parameters.add(saveState_, {.names = "--save-state",
                                .help = "Write the model's state after the last call",
                                .value = "FILE"});
    parameters.add(otherProgram_,
                   {"--other-program", "Lets --load-state take the state of another program, if "
                                       "its names, shapes and dtypes agree"});
    parameters.add(setState_,
                   {"--set-state",
                    "Starts with these tensors of state, from a safetensors or .npz file", "FILE"});
    parameters.add(getState_,
                   {"--get-state",
                    "Adds this tensor of state to each result, as state_NAME. Repeatable", "NAME"});
    parameters.add(resetState_,
                   {.names = "--reset-state",
                    .help = "Start every call from the first state, instead of carrying it over"});
  }

  int run() override {
    if (otherProgram_ && !loadState_)
      fail(ErrorKind::Usage, "--other-program has no effect without --load-state");
    std::vector<NamedPath> calls(calls_.begin(), calls_.end());
    ResultFolder results(folder_, calls);
    std::optional<OutputFile> stateFile;
    if (saveState_) {
      claimOutput(*saveState_, "the saved state", loadState_.value_or(""));
      stateFile.emplace(*saveState_);
    }
    std::string firstState = loadState_ ? readFile(*loadState_) : "";

    Progress progress("Loading " + flags_.path());
    runtime::Program program = flags_.load();
    for (NamedPath &call : calls)
      call.entryPoint = entryPointOf(call, program);
    if (setState_)
      firstTensors_.emplace(*setState_, program.state());
    pumice_instance_options options = flags_.instanceOptions();
    options.poison = poison_ ? 1 : 0;
    runtime::Instance instance(program[calls.front().entryPoint.value()], options);

    for (const NamedPath &argument : calls) {
      progress.update("Running " + argument.path);
      if (&argument == &calls.front() || resetState_)
        start(instance, firstState);
      runtime::Program called = program[argument.entryPoint.value()];
      instance.select(argument.entryPoint.value());
      Call call(called, argument.path);
      call.run(instance);
      Arrays arrays = resultsOf(called, instance);
      for (const std::string &name : getState_)
        arrays["state_" + name] = stateArray(program, instance, name);
      results.write(argument.path, arrays);
    }
    if (stateFile) {
      stateFile->write(instance.saveState());
      stateFile->commit();
    }
    results.commit();
    return 0;
  }

private:
  /// Refuses an unknown one before any call is made.
  std::string entryPointOf(const NamedPath &call, const runtime::Program &program) const {
    if (!call.entryPoint) {
      flags_.requireEntryPoint(program, concat(", or give the call as ENTRY=", call.path));
      return flags_.entryPoint().value_or(program.entryPoints().front());
    }
    std::ignore = program[*call.entryPoint];
    return *call.entryPoint;
  }

  void start(runtime::Instance &instance, const std::string &state) const {
    auto *restore = otherProgram_ ? pumice_instance_adopt_state : pumice_instance_restore_state;
    if (loadState_ && restore(instance.get(), state.data(), state.size()) != PUMICE_OK)
      fail(ErrorKind::BadInput, *loadState_, ": ", pumice_last_error());
    if (!loadState_ && resetState_)
      instance.resetState();
    if (firstTensors_)
      for (const auto &[name, value] : firstTensors_->values())
        if (pumice_instance_write_state_tensor(instance.get(), name, &value) != PUMICE_OK)
          fail(ErrorKind::BadInput, setState_.value(), ": ", pumice_last_error());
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
  bool otherProgram_ = false;
  std::optional<std::string> setState_;
  std::optional<NamedArrays> firstTensors_;
  std::vector<std::string> getState_;
  bool resetState_ = false;
};

const Registration<Run> kRun({
    .name = "run",
    .summary = "Run a program on inputs saved by NumPy",
    .examples = "pumice run model.pumice call.npz -o results\n"
                "pumice run chat.pumice prompt.npz -o results --save-state prompt.state\n"
                "pumice run chat.pumice token.npz -o results --load-state prompt.state\n"
                "pumice run both.pumice read=document.npz ask=query.npz -o results",
});

} // namespace
} // namespace pumice::cli
