#pragma once

#include "Command.h"
#include "Progress.h"
#include "pumice/Driver/Compile.h"

namespace pumice::cli {

/// The model, and the flags of every command that lowers it.
class LoweringFlags {
public:
  explicit LoweringFlags(std::string defaultTarget = "generic")
      : target_(std::move(defaultTarget)) {}
  void declare(Parameters &parameters);

  const std::string &modelPath() const { return model_; }
  /// Without its folder, which would make reports differ between machines.
  std::string modelName() const;
  Model import() const;
  /// Stages are shown on `progress`, which must outlive the options.
  CompileOptions options(Progress &progress) const;
  /// Refuses an output that would replace the model.
  void checkOutput(const std::string &path) const;

private:
  std::optional<Quantization> quantization() const;

  std::string model_;
  std::string target_;
  std::string precision_ = "fp32";
  std::string storage_ = "auto";
  std::vector<std::string> bounds_;
  std::vector<std::string> operators_;
  std::optional<std::string> weightFormat_;
  std::optional<int64_t> groupSize_;
  std::vector<std::string> unquantizedModules_;
  std::vector<std::string> int8Modules_;
  LoweringOptions lowering_;
  bool requireGpu_ = false;
};

/// Whether standard output is a terminal, and NO_COLOR is not set.
bool wantsColour();
bool isSameFile(const std::string &a, const std::string &b);

} // namespace pumice::cli
