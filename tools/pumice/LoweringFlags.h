#pragma once

#include "Adb.h"
#include "NamedPath.h"
#include "Progress.h"
#include "pumice/Driver/EntryPoints.h"

namespace pumice::cli {

/// The model, and the flags of every command that lowers it.
class LoweringFlags {
public:
  explicit LoweringFlags(std::string defaultTarget = "generic")
      : target_(std::move(defaultTarget)) {}
  enum class Models : uint8_t { One, Several };
  void declare(Parameters &parameters, Models models = Models::One);

  /// Of the first model.
  std::string modelPath() const { return modelArguments().front().path; }
  /// Whether the models were given as NAME=MODEL.
  bool namesEntryPoints() const { return modelArguments().front().entryPoint.has_value(); }
  /// Without its folder, which would make reports differ between machines.
  std::string modelName() const;
  Model import() const;
  std::vector<NamedModel> importAll() const;
  /// Stages are shown on `progress`, which must outlive the options. The target `native` is
  /// `device`, behind `adb` if that is not null.
  CompileOptions options(Progress &progress, const std::string &device = {},
                         const AdbSession *adb = nullptr) const;
  /// Learns from the calls of `--calibration`.
  void calibrate(Model &model, const std::optional<std::string> &entryPoint,
                 const CompileOptions &options) const;
  void calibrate(std::span<NamedModel> models, const CompileOptions &options) const;
  /// Claims an output, and the files that these flags name. A new target may replace the old.
  void checkOutput(const std::string &path, const std::string &role, bool isTarget = false) const;
  /// These flags in place of those that were given, for a program that has recorded them. It must
  /// be that only flags which add to the model were given.
  LoweringFlags asRecorded(const std::vector<std::string> &recorded) const;

private:
  void declareOptions(Parameters &parameters);
  std::vector<std::string> recordedFlags() const;
  std::map<std::string, std::string> metadata() const;
  std::vector<NamedPath> modelArguments() const;
  std::optional<Quantization> quantization() const;

  std::string model_;
  std::vector<std::string> models_;
  std::string target_;
  std::string precision_ = "fp32";
  std::string storage_ = "auto";
  std::vector<std::string> bounds_;
  std::vector<std::string> operators_;
  std::optional<std::string> weightFormat_;
  std::optional<int64_t> groupSize_;
  std::optional<int64_t> scheduleSeed_;
  std::vector<std::string> unquantizedModules_;
  std::vector<std::string> int8Modules_;
  std::vector<std::string> metadata_;
  std::vector<std::string> calibration_;
  /// The lowering flags on the command line.
  std::function<std::vector<Argument>()> given_ = [] { return std::vector<Argument>(); };
  LoweringOptions lowering_;
  /// The flags are a program's, and may concern only its other entry points.
  bool areRecorded_ = false;
  bool requireGpu_ = false;
};

/// Whether standard output is a terminal, and NO_COLOR is not set.
bool wantsColour();

} // namespace pumice::cli
