#include "Runner.h"

#include "pumice/Support/Error.h"

#include <llvm/Support/MemoryBuffer.h>

namespace pumice {
namespace {

std::string portText(const pumice_port &port) {
  if (port.kind != PUMICE_TENSOR)
    return port.name;
  return concat(port.name, " (", pumice_dtype_name(port.dtype), " of rank ", port.rank, ")");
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

void requireSameSignature(const Runner &program, const Runner &model,
                          const std::string &programPath) {
  if (program.signature() != model.signature())
    fail(ErrorKind::BadInput, programPath, " was not lowered from this model: it ",
         program.signature(), ", and the model ", model.signature(), ".");
}

Runner::Runner(const Model &model, const CompileOptions &options, const std::string &device)
    : Runner(model, VerifyOptions{.compile = options, .device = device}) {}

Runner::Runner(const Model &model, const VerifyOptions &options)
    : compilation_(compile(model, options.compile)),
      bytes_(compilation_.program.value().toBytes()) {
  if (options.sendAway)
    remote_ = options.sendAway(bytes_, std::nullopt);
  else
    instance_ =
        instanceOf(program_.emplace(bytes_, pumice_load_options{.device = options.device.c_str()}));
}

Runner::Runner(const VerifyOptions &options) {
  if (!options.sendAway) {
    program_ = loadEntryPoint(options.programPath, options.entryPoint, options.device);
    instance_ = instanceOf(*program_);
    return;
  }
  auto file = llvm::MemoryBuffer::getFile(options.programPath);
  if (!file)
    fail(ErrorKind::BadInput, "cannot read '", options.programPath,
         "': ", file.getError().message());
  auto bytes = std::as_bytes(std::span((*file)->getBufferStart(), (*file)->getBufferSize()));
  bytes_.assign(bytes.begin(), bytes.end());
  remote_ = options.sendAway(bytes_, options.entryPoint);
}

std::string Runner::signature() const {
  std::vector<std::string> inputs, outputs;
  for (size_t index = 0; index < (remote_ ? remote_->inputs().size() : program().inputCount());
       ++index)
    inputs.push_back(portText(remote_ ? remote_->inputs()[index] : program().input(index)));
  for (size_t index = 0; index < (remote_ ? remote_->outputs().size() : program().outputCount());
       ++index)
    outputs.push_back(portText(remote_ ? remote_->outputs()[index] : program().output(index)));
  return concat("takes [", join(inputs), "] and gives [", join(outputs), "]");
}

std::string Runner::deviceName() const {
  if (remote_)
    return remote_->deviceName();
  return program().device() != nullptr ? program().device()->name : "";
}

pumice_value Runner::output(size_t index) const {
  return remote_ ? remote_->output(index) : instance_.value().output(index);
}

runtime::Instance Runner::instanceOf(const runtime::Program &program) {
  runtime::Instance instance(program, {.poison = 1});
  instance.setSeed(RemoteProgram::kSeed);
  return instance;
}

CompileOptions Runner::referenceOptions(CompileOptions options) {
  options.precision = Precision::Fp32;
  options.lowering = {.ownOperators = options.lowering.ownOperators, .cpuOnly = true};
  options.requireGpu = false;
  return options;
}

std::optional<std::string> Runner::run(const TestCall &call) {
  if (remote_)
    return remote_->run(call.inputs);
  return refusalOf([&] { call.run(instance()); });
}

std::optional<std::string> refusalOf(const std::function<void()> &call) {
  try {
    call();
    return std::nullopt;
  } catch (const runtime::Error &error) {
    if (error.status() != PUMICE_ERROR_INPUT && error.status() != PUMICE_ERROR_EXECUTION &&
        error.status() != PUMICE_ERROR_INVALID_STATE)
      throw;
    return error.what();
  }
}

} // namespace pumice
