#include "Call.h"
#include "LoweringFlags.h"
#include "pumice/Support/Error.h"
#include "pumice/Verify/Calibrate.h"

namespace pumice::cli {

void LoweringFlags::calibrate(Model &model, const std::optional<std::string> &entryPoint,
                              const CompileOptions &options) const {
  if (!calibration_.empty() && options.precision != Precision::Fp16 && !options.quantization)
    fail(ErrorKind::Usage, "--calibration has no effect without --precision fp16 or --quantize");
  std::vector<NamedPath> models = modelArguments();
  std::vector<TypicalCall> calls;
  std::optional<Call> latest;
  for (const NamedPath &call : std::vector<NamedPath>(calibration_.begin(), calibration_.end())) {
    if (call.entryPoint ? std::ranges::count(models, call.entryPoint, &NamedPath::entryPoint) == 0
                        : models.size() > 1)
      fail(ErrorKind::Usage, "--calibration ", call.path,
           " must name the model that it is a call of, as in ",
           models[0].entryPoint ? *models[0].entryPoint + "=" : "", call.path);
    if (!call.entryPoint || call.entryPoint == entryPoint)
      calls.emplace_back([&latest, path = call.path](const runtime::Program &program,
                                                     runtime::Instance &instance) {
        latest.emplace(program, path).run(instance);
      });
  }
  try {
    if (!calls.empty() && options.precision == Precision::Fp16) {
      options.onStage("Calibrating");
      calibratePrecision(model, options, calls);
    }
    if (options.quantization)
      calibrateWeights(model, options, calls);
  } catch (const Error &error) {
    // The lowering that follows refuses such a model, or explains it.
    if (error.kind() != ErrorKind::Unsupported)
      throw;
  }
}

void LoweringFlags::calibrate(std::span<NamedModel> models, const CompileOptions &options) const {
  // The first entry point to use a weight packs it for all, so those with calls go first.
  for (bool withCalls : {true, false}) {
    for (NamedModel &named : models) {
      auto isItsCall = [&](const std::string &call) {
        return NamedPath(call).entryPoint == named.name;
      };
      if (std::ranges::any_of(calibration_, isItsCall) == withCalls)
        calibrate(named.model, named.name, options);
    }
  }
}

} // namespace pumice::cli
