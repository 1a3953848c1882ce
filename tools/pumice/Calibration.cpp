#include "Call.h"
#include "LoweringFlags.h"
#include "pumice/Support/Error.h"
#include "pumice/Verify/Calibrate.h"

namespace pumice::cli {

void LoweringFlags::calibrate(Model &model, const std::optional<std::string> &entryPoint,
                              const CompileOptions &options) const {
  if (!calibration_.empty() && options.precision != Precision::Fp16)
    fail(ErrorKind::Usage, "--calibration has no effect without --precision fp16");
  std::vector<NamedPath> models = modelArguments();
  std::vector<TypicalCall> calls;
  for (const NamedPath &call : std::vector<NamedPath>(calibration_.begin(), calibration_.end())) {
    if (call.entryPoint ? std::ranges::count(models, call.entryPoint, &NamedPath::entryPoint) == 0
                        : models.size() > 1)
      fail(ErrorKind::Usage, "--calibration ", call.path,
           " must name the model that it is a call of, as in ",
           models[0].entryPoint ? *models[0].entryPoint + "=" : "", call.path);
    if (!call.entryPoint || call.entryPoint == entryPoint)
      calls.emplace_back(
          [path = call.path](const runtime::Program &program, runtime::Instance &instance) {
            Call(program, path).run(instance);
          });
  }
  if (calls.empty())
    return;
  options.onStage("Calibrating");
  calibratePrecision(model, options, calls);
}

void LoweringFlags::calibrate(std::span<NamedModel> models, const CompileOptions &options) const {
  for (NamedModel &named : models)
    calibrate(named.model, named.name, options);
}

} // namespace pumice::cli
