#include "Runner.h"

namespace pumice {

Runner::Runner(const Model &model, const CompileOptions &options, const std::string &device)
    : compilation_(compile(model, options)), bytes_(compilation_.program.value().toBytes()),
      program_(bytes_, {.device = device.c_str()}), instance_(program_, {.poison = 1}) {}

Runner Runner::reference(const Model &model, CompileOptions options) {
  options.precision = Precision::Fp32;
  options.lowering = {.cpuOnly = true};
  options.requireGpu = false;
  return {model, options, ""};
}

std::optional<std::string> Runner::run(const TestCall &call) {
  try {
    call.run(instance_);
    return std::nullopt;
  } catch (const runtime::Error &error) {
    if (error.status() != PUMICE_ERROR_INPUT && error.status() != PUMICE_ERROR_EXECUTION &&
        error.status() != PUMICE_ERROR_INVALID_STATE)
      throw;
    return error.what();
  }
}

} // namespace pumice
