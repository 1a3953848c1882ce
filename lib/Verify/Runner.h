#pragma once

#include "pumice/Verify/Verify.h"

namespace pumice {

/// A model that is compiled in memory and loaded, with one instance on poisoned memory.
class Runner {
public:
  Runner(const Model &model, const CompileOptions &options, const std::string &device);
  /// Every node on the CPU, in the model's own dtypes.
  static Runner reference(const Model &model, CompileOptions options);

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

} // namespace pumice
