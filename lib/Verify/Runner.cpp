#include "Runner.h"

#include "pumice/Support/Error.h"

namespace pumice {
namespace {

std::string portText(const pumice_port &port) {
  if (port.kind != PUMICE_TENSOR)
    return port.name;
  return concat(port.name, " (", pumice_dtype_name(port.dtype), " of rank ", port.rank, ")");
}

std::string signatureText(const runtime::Program &program) {
  std::vector<std::string> inputs, outputs;
  for (size_t index = 0; index < program.inputCount(); ++index)
    inputs.push_back(portText(program.input(index)));
  for (size_t index = 0; index < program.outputCount(); ++index)
    outputs.push_back(portText(program.output(index)));
  return concat("takes [", join(inputs), "] and gives [", join(outputs), "]");
}

runtime::Program loadEntryPoint(const std::string &path, const std::optional<std::string> &name,
                                const std::string &device) {
  runtime::Program program(path, {.device = device.c_str()});
  std::vector<std::string> names = program.entryPoints();
  if (!name && names.size() > 1)
    fail(ErrorKind::Usage, path, " has the entry points ", join(names),
         ". Name the model's with --entry-point.");
  return program[name.value_or(names.front())];
}

} // namespace

void requireSameSignature(const runtime::Program &program, const runtime::Program &model,
                          const std::string &programPath) {
  if (signatureText(program) != signatureText(model))
    fail(ErrorKind::BadInput, programPath, " was not lowered from this model: it ",
         signatureText(program), ", and the model ", signatureText(model), ".");
}

Runner::Runner(const Model &model, const CompileOptions &options, const std::string &device)
    : compilation_(compile(model, options)), bytes_(compilation_.program.value().toBytes()),
      program_(bytes_, {.device = device.c_str()}), instance_(instanceOf(program_)) {}

Runner::Runner(const std::string &programPath, const std::optional<std::string> &entryPoint,
               const std::string &device)
    : program_(loadEntryPoint(programPath, entryPoint, device)), instance_(instanceOf(program_)) {}

runtime::Instance Runner::instanceOf(const runtime::Program &program) {
  runtime::Instance instance(program, {.poison = 1});
  instance.setSeed(1);
  return instance;
}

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
