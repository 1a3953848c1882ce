#include "AdbProgram.h"
#include "Call.h"
#include "LoweringFlags.h"

#include "program/ProgramFile.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/Suggest.h"
#include "pumice/Verify/Verify.h"

#include <cstdio>
#include <llvm/ADT/StringRef.h>

namespace pumice::cli {
namespace {

/// Arrays are matched to outputs by name, or by position as `arr_N`.
void readExpected(const runtime::Program &program, const std::string &path, TestCall &call) {
  std::vector<std::string> names;
  std::map<std::string, size_t> positions;
  for (size_t index = 0; index < program.outputCount(); ++index) {
    positions.emplace(concat("arr_", index), index);
    positions[names.emplace_back(program.output(index).name)] = index;
  }
  auto arrays = std::make_shared<Arrays>(readArrays(path));
  call.owner = arrays;
  if (arrays->empty())
    fail(ErrorKind::BadInput, path, " holds no array. The model gives: ", join(names), ".");
  for (auto &[name, array] : *arrays) {
    auto position = positions.find(name);
    if (position == positions.end())
      fail(ErrorKind::BadInput, path, ": the array '", name, "' is not an output.",
           didYouMean(name, names), " The model gives: ", join(names), ".");
    std::optional<pumice_value> value = valueFor(program.output(position->second), array);
    if (!value)
      fail(ErrorKind::BadInput, path, ": the array '", name, "' has NumPy's dtype '", array.type,
           "', which no output has.");
    if (!call.expected.emplace(position->second, *value).second)
      fail(ErrorKind::BadInput, path, ": '", names[position->second],
           "' is given both by name and by position. Remove one.");
  }
}

std::optional<double> shareIn(const std::optional<std::string> &text, const char *flag) {
  if (!text)
    return std::nullopt;
  double share = 0;
  if (llvm::StringRef(*text).getAsDouble(share) || !(share >= 0))
    fail(ErrorKind::Usage, flag, " takes a number such as 0.05 or 1e-3, not '", *text, "'");
  return share;
}

std::vector<std::string> flagsIn(const std::string &programPath) {
  try {
    engine::ProgramFile file(programPath);
    std::vector<std::string> flags;
    for (const flatbuffers::String *flag : engine::list(file.program().options()))
      flags.push_back(flag->str());
    return flags;
  } catch (const runtime::Error &error) {
    fail(ErrorKind::BadInput, programPath, ": ", error.what());
  }
}

class Verify : public Command {
public:
  void declare(Parameters &parameters) override {
    flags_.declare(parameters);
    parameters.add(calls_,
                   {"CALL", "Inputs, as for `run`. Without any, calls are generated over the "
                            "range of sizes and of values"});
    parameters.add(program_, {"--program",
                              "Checks this file, which was lowered from the model, in place of "
                              "lowering it anew",
                              "FILE"});
    parameters.add(
        entryPoint_,
        {"--entry-point", "The one of --program that the model is, if it has several", "NAME"});
    parameters.add(expected_, {"--expected",
                               "Also compares with PyTorch's results, saved as output_0, output_1, "
                               "... Give it once for each call",
                               "FILE.npz"});
    parameters.add(tolerance_, {"--tolerance",
                                "The error allowed, as a share of an output's largest magnitude. "
                                "By default 1e-4, or 0.01 with halves",
                                "SHARE"});
    parameters.add(quantizationLimit_,
                   {"--max-quantization-error",
                    "Fails if quantizing changes an output by more than this share of its largest "
                    "magnitude",
                    "SHARE"});
    parameters.add(device_, {"--device", "The device's index or part of its name", "INDEX|NAME"});
    adb_.declare(parameters);
    parameters.add(json_, {"--json", "Prints JSON"});
  }

  int run() override {
    if (entryPoint_ && !program_)
      fail(ErrorKind::Usage, "--entry-point has no effect without --program");
    if (!expected_.empty() && expected_.size() != calls_.size())
      fail(ErrorKind::Usage, "give --expected once for each CALL.npz, in the same order");
    Verification verification = check();
    std::string text = json_ ? toJson(verification) : toText(verification, wantsColour());
    std::fwrite(text.data(), 1, text.size(), stdout);
    return verification.passed() ? 0 : 1;
  }

private:
  Verification check() const {
    Progress progress("Reading the model");
    LoweringFlags flags = program_ ? flags_.asRecorded(flagsIn(*program_)) : flags_;
    std::unique_ptr<AdbSession> adb = adb_.connect();
    VerifyOptions options{
        .compile = flags.options(progress, device_, adb.get()),
        .programPath = program_.value_or(""),
        .entryPoint = entryPoint_,
        .device = device_,
        .tolerance = shareIn(tolerance_, "--tolerance"),
        .quantizationLimit = shareIn(quantizationLimit_, "--max-quantization-error"),
        .calls = [&](const runtime::Program &program) { return readCalls(program); }};
    if (adb)
      options.sendAway = [&](std::span<const std::byte> bytes,
                             const std::optional<std::string> &entryPoint) {
        return sendProgram(*adb, device_, bytes, entryPoint);
      };
    if (options.quantizationLimit && !options.compile.quantization)
      fail(ErrorKind::Usage, "--max-quantization-error has no effect without --quantize");
    if (program_ && options.compile.quantization && !canFitAgain(options))
      compareWithUnquantized(options);
    Model model = flags.import();
    flags.calibrate(model, {}, options.compile);
    return verify(model, options);
  }

  /// A program's weights may have been fitted to calibration calls, or to another entry point's.
  static bool canFitAgain(const VerifyOptions &options) {
    auto isCalibration = [](const std::string &flag) { return flag.starts_with("--calibration="); };
    return std::ranges::none_of(flagsIn(options.programPath), isCalibration) &&
           (!options.entryPoint ||
            options.compile.quantization.value().format == WeightFormat::Int8);
  }

  static void compareWithUnquantized(VerifyOptions &options) {
    if (!options.quantizationLimit)
      fail(ErrorKind::Usage, "the weights of ", options.programPath,
           " were fitted to calls that it ",
           "does not hold, so it can only be compared with the unquantized model. Say how far it ",
           "may be from that, with --max-quantization-error.");
    options.compile.quantization.reset();
    options.tolerance = std::exchange(options.quantizationLimit, std::nullopt);
  }

  std::vector<TestCall> readCalls(const runtime::Program &program) const {
    std::vector<TestCall> calls;
    for (const std::string &path : calls_) {
      auto inputs = std::make_shared<Call>(program, path);
      calls.push_back({path, [inputs](runtime::Instance &instance) { inputs->run(instance); },
                       inputs->values()});
      if (!expected_.empty())
        readExpected(program, expected_[calls.size() - 1], calls.back());
    }
    return calls;
  }

  LoweringFlags flags_;
  std::optional<std::string> program_;
  std::optional<std::string> entryPoint_;
  AdbFlags adb_;
  std::vector<std::string> calls_;
  std::vector<std::string> expected_;
  std::optional<std::string> tolerance_;
  std::optional<std::string> quantizationLimit_;
  std::string device_;
  bool json_ = false;
};

const Registration<Verify> verifyRegistration(
    {.name = "verify",
     .summary = "Run a model on the GPU and on the CPU, and find where they differ",
     .examples = "pumice verify model.pt2\n"
                 "pumice verify model.pt2 call.npz --expected torch.npz\n"
                 "pumice verify model.pt2 --program model.pumice --max-quantization-error 0.05\n"
                 "pumice verify model.pt2 call.npz --precision fp16 --fp32-module encoder.norm"});

} // namespace
} // namespace pumice::cli
