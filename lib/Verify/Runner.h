#pragma once

#include "pumice/Verify/Verify.h"

namespace pumice {

/// A model that is compiled in memory and loaded, with one instance on poisoned memory.
class Runner {
public:
  Runner(const Model &model, const CompileOptions &options, const std::string &device);
  /// Loads a file, and so has no compilation.
  Runner(const std::string &programPath, const std::optional<std::string> &entryPoint,
         const std::string &device);
  /// Every node on the CPU, in the model's own dtypes.
  static Runner reference(const Model &model, CompileOptions options);

  /// All such instances draw the same random numbers.
  static runtime::Instance instanceOf(const runtime::Program &program);

  runtime::Instance &instance() { return instance_; }
  const Compilation &compilation() const { return compilation_; }
  const runtime::Program &program() const { return program_; }

  /// Returns the message of a call that was refused or failed.
  std::optional<std::string> run(const TestCall &call);
  pumice_value output(size_t index) const { return instance_.output(index); }

private:
  Compilation compilation_;
  std::vector<std::byte> bytes_;
  runtime::Program program_;
  runtime::Instance instance_;
};

/// Refuses a program whose inputs or outputs are not those of `model`.
void requireSameSignature(const runtime::Program &program, const runtime::Program &model,
                          const std::string &programPath);

} // namespace pumice
