#include "LoweringFlags.h"

#include "FileClaims.h"
#include "NativeTarget.h"
#include "pumice/Onnx/Onnx.h"
#include "pumice/Support/Error.h"
#include "pumice/format/container.h"

#include <filesystem>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Process.h>

namespace pumice::cli {

constexpr int64_t kLargestGroup = 1 << 16;

static LoweringOptions withOwnOperators(LoweringOptions options,
                                        const std::vector<std::string> &flags) {
  for (const std::string &flag : flags) {
    auto [name, path] = llvm::StringRef(flag).split('=');
    if (name.empty() || path.empty())
      fail(ErrorKind::Usage, "--operator ", flag, ": write it like mylib.blend=blend.model");
    claimInput(path.str());
    options.ownOperators.push_back(
        {name.str(), path.str(), std::make_shared<Model>(importModel(path.str()))});
  }
  return options;
}

void LoweringFlags::declare(Parameters &parameters, Models models) {
  Parameter model{
      .names = "MODEL",
      .help = "A .pt2 archive from torch.export.save, an .onnx file, or a graph in text form",
      .required = true};
  if (models == Models::Several) {
    model.help += ". Several, each as NAME=MODEL, become the entry points of one program";
    parameters.add(models_, model);
  } else {
    parameters.add(model_, model);
  }
  auto others = parameters.arguments();
  declareOptions(parameters);
  given_ = [others, all = parameters.arguments()] {
    std::vector<Argument> given = all();
    given.erase(given.begin(), given.begin() + std::ssize(others()));
    return given;
  };
}

void LoweringFlags::declareOptions(Parameters &parameters) {
  parameters.add(target_, {"--target",
                           concat("The devices to run on: ", join(builtInTargetNames()),
                                  ", native (this machine's), or a file from `pumice devices "
                                  "--json`"),
                           "NAME|FILE.json"});
  parameters.add(precision_, {.names = "--precision",
                              .help = "fp16 stores float32 tensors as halves and sums in float32. "
                                      "Inputs and outputs keep their dtypes",
                              .choices = {"fp32", "fp16"}});
  parameters.add(lowering_.fp32Modules,
                 {"--fp32-module", "Keeps a module in float32 under fp16. Repeatable", "PATH"});
  parameters.add(calibration_,
                 {"--calibration",
                  "A typical call, from which are found better quantized weights, and what fp16 "
                  "must keep in float32. Repeatable. For one of several models, NAME=CALL.npz",
                  "CALL.npz"});
  parameters.add(weightFormat_,
                 {.names = "--quantize",
                  .help = "Stores the weights of linear layers and embeddings as integers",
                  .choices = {"int8", "int4"}});
  parameters.add(groupSize_,
                 {"--group-size",
                  concat("The quantized weights that share a scale: a multiple of ",
                         Quantization::kGroupAlignment, ", by default ", Quantization().groupSize),
                  "N"},
                 Quantization::kGroupAlignment, kLargestGroup);
  parameters.add(
      unquantizedModules_,
      {"--no-quantize-module", "Leaves a module's weights out of --quantize. Repeatable", "PATH"});
  parameters.add(int8Modules_, {"--int8-module",
                                "Gives a module 8 bits under --quantize int4. Repeatable", "PATH"});
  parameters.add(storage_, {.names = "--storage",
                            .help = "auto follows the target. texture means wherever one is sure "
                                    "to fit",
                            .choices = {"auto", "buffer", "texture"}});
  parameters.add(bounds_, {"--bound", "Gives or tightens a dimension's upper bound. Repeatable",
                           "INPUT:AXIS=N"});
  parameters.add(operators_, {"--operator",
                              "Defines an operator, such as mylib.blend, by a graph in text form "
                              "or a .pt2 archive. Repeatable",
                              "OP=FILE"});
  parameters.add(
      lowering_.cpuOps,
      {"--cpu-op", "Keeps an operator, such as aten.cumsum, on the CPU. Repeatable", "OP"});
  parameters.add(lowering_.cpuModules,
                 {"--cpu-module", "Keeps a module on the CPU. Repeatable", "PATH"});
  parameters.add(lowering_.cpuOnly,
                 {"--cpu-only", "Keeps every node on the CPU, so the program needs no Vulkan"});
  parameters.add(
      lowering_.replaceable,
      {"--replaceable", "Lets these weights be set after loading. Repeatable", "PATTERN"});
  parameters.add(metadata_, {"--metadata",
                             "Stores text in the program, or with KEY=@FILE a file's. Repeatable",
                             "KEY=VALUE"});
  parameters.add(
      scheduleSeed_,
      {"--schedule-seed",
       "For testing: draws each kernel's algorithm and schedule at random from the legal ones",
       "N"},
      0, INT64_MAX);
  parameters.add(requireGpu_,
                 {"--require-gpu", "Fails, with the reasons, if any node would run on the CPU"});
}

std::vector<NamedPath> LoweringFlags::modelArguments() const {
  if (models_.empty()) {
    NamedPath model(model_);
    if (model.entryPoint)
      fail(ErrorKind::Usage, "this command takes one model, without a name: ", model.path);
    return {model};
  }
  std::vector<NamedPath> models(models_.begin(), models_.end());
  std::set<std::string> names;
  for (const auto &[name, path] : models) {
    if (!name && models.size() > 1)
      fail(ErrorKind::Usage,
           "each of several models needs the name of its entry point, as in NAME=", path);
    auto isAllowed = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '-'; };
    if (name && (name->empty() || !std::ranges::all_of(*name, isAllowed)))
      fail(ErrorKind::Usage, "an entry point cannot be called '", *name,
           "'. Use letters, digits, '_', '.' and '-'.");
    if (name && !names.insert(*name).second)
      fail(ErrorKind::Usage, "two entry points are called '", *name, "'. Rename one.");
  }
  return models;
}

std::string LoweringFlags::modelName() const {
  return std::filesystem::path(modelPath()).filename();
}

static Model importAndClaim(const std::string &path, const ImportOptions &options = {}) {
  Model model = onnx::importAnyModel(path, options);
  std::ranges::for_each(model.weightFiles, claimInput);
  return model;
}

Model LoweringFlags::import() const {
  ImportOptions options;
  for (const std::string &bound : bounds_)
    options.bounds.push_back(parseInputBound(bound));
  if (!areRecorded_)
    return importAndClaim(modelPath(), options);
  Model model = importAndClaim(modelPath());
  for (const InputBound &bound : options.bounds) {
    try {
      applyBound(model, bound);
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): it is another entry point's.
    }
  }
  return model;
}

std::vector<NamedModel> LoweringFlags::importAll() const {
  std::vector<NamedModel> models;
  std::vector<NamedPath> arguments = modelArguments();
  for (const auto &[name, path] : arguments)
    models.push_back({name.value_or(format::kSoleEntryPoint),
                      std::filesystem::path(path).filename(),
                      arguments.size() == 1 ? import() : importAndClaim(path)});
  if (models.size() == 1)
    return models;

  // An input may be dynamic in one entry point, and fixed or absent in another.
  for (const std::string &text : bounds_) {
    InputBound bound = parseInputBound(text);
    std::string complaints;
    bool isUsed = false;
    for (NamedModel &named : models) {
      try {
        applyBound(named.model, bound);
        isUsed = true;
      } catch (const Error &error) {
        complaints += concat("\n  ", named.name, ": ", error.what());
      }
    }
    if (!isUsed)
      fail(ErrorKind::Usage, "a bound applies to no entry point:", complaints);
  }
  return models;
}

std::optional<Quantization> LoweringFlags::quantization() const {
  if (!weightFormat_ && (groupSize_ || !unquantizedModules_.empty()))
    fail(ErrorKind::Usage, groupSize_ ? "--group-size" : "--no-quantize-module",
         " has no effect without --quantize");
  if (weightFormat_ != "int4" && !int8Modules_.empty())
    fail(ErrorKind::Usage, "--int8-module has no effect without --quantize int4");
  if (!weightFormat_)
    return std::nullopt;
  Quantization result{.format = weightFormat_ == "int4" ? WeightFormat::Int4 : WeightFormat::Int8,
                      .excludedModules = unquantizedModules_,
                      .int8Modules = int8Modules_};
  result.groupSize = groupSize_.value_or(result.groupSize);
  if (result.groupSize % Quantization::kGroupAlignment != 0)
    fail(ErrorKind::Usage, "--group-size takes a multiple of ", Quantization::kGroupAlignment,
         ", not ", result.groupSize);
  return result;
}

CompileOptions LoweringFlags::options(Progress &progress, const std::string &device,
                                      const AdbSession *adb) const {
  bool halves = precision_ == "fp16";
  if (!halves && !lowering_.fp32Modules.empty())
    fail(ErrorKind::Usage, "--fp32-module has no effect without --precision fp16");
  StoragePolicy forced = storage_ == "buffer" ? StoragePolicy::Buffer : StoragePolicy::Texture;
  return {.target =
              adb && target_ == "native" ? adb->target(device) : chooseTarget(target_, device),
          .precision = halves ? Precision::Fp16 : Precision::Fp32,
          .storage = storage_ == "auto" ? StoragePolicy::Auto : forced,
          .lowering = withOwnOperators(lowering_, operators_),
          .quantization = quantization(),
          .requireGpu = requireGpu_,
          .flags = recordedFlags(),
          .metadata = metadata(),
          .algorithms = {scheduleSeed_},
          .schedules = {scheduleSeed_},
          .onStage = [&progress](const std::string &stage) { progress.update(stage); }};
}

void LoweringFlags::checkOutput(const std::string &path, const std::string &role,
                                bool isTarget) const {
  for (const NamedPath &model : modelArguments())
    claimInput(model.path);
  for (const std::string &call : calibration_)
    claimInput(NamedPath(call).path);
  claimInput(target_);
  claimOutput(path, role, isTarget ? target_ : "");
}

bool wantsColour() {
  return llvm::sys::Process::StandardOutHasColors() &&
         llvm::sys::Process::GetEnv("NO_COLOR").value_or("").empty();
}

} // namespace pumice::cli
