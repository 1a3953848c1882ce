// The whole pipeline, from an imported model to a program.
#pragma once

#include "pumice/Emit/EmitProgram.h"
#include "pumice/Import/Import.h"
#include "pumice/Ops/Lower.h"
#include "pumice/Quantize/Quantize.h"
#include "pumice/Report/Report.h"
#include "pumice/Target/Target.h"

namespace pumice {

enum class Precision : uint8_t { Fp32, Fp16 };

struct CompileOptions {
  Target target;
  Precision precision = Precision::Fp32;
  StoragePolicy storage = StoragePolicy::Auto;
  LoweringOptions lowering;
  std::optional<Quantization> quantization;
  bool requireGpu = false;
  /// The flags that these options come from, which the program records.
  std::vector<std::string> flags;
  /// Added to the model's own, in place of any of the same key.
  std::map<std::string, std::string> metadata;
  ChoiceOptions algorithms;
  ChoiceOptions schedules;
  /// May change the primitives before any pass sees them.
  std::function<void(Module &)> onLowered = [](Module &) {};
  /// Told of each slow stage as it starts.
  std::function<void(const std::string &)> onStage = [](const std::string &) {};
};

struct Compilation {
  /// The program computes its weights from this while it is written.
  std::unique_ptr<Module> module;
  /// The same for each faster plan.
  std::vector<std::unique_ptr<Module>> copies;
  CompiledEntryPoint entryPoint;
  std::vector<Region> regions;
  DeviceWork device;
  std::vector<QuantizedWeight> weights;
  /// Nothing if a node is unsupported, which only LoweringOptions::keepGoing allows.
  std::optional<ProgramFile> program;
};

Compilation compile(const Model &model, const CompileOptions &options);

/// All of `compile` but the program.
Compilation compileEntryPoint(std::string name, const Model &model, const CompileOptions &options);

/// `modelName` is only shown.
Report reportOn(const Compilation &compilation, const Model &model, const CompileOptions &options,
                std::string modelName);

} // namespace pumice
