#pragma once

#include "pumice/Verify/Verify.h"

namespace pumice {

/// A model that is compiled in memory and loaded, with one instance on poisoned memory.
class Runner {
public:
  Runner(const Model &model, const CompileOptions &options, const std::string &device);
  /// The program under test, wherever the options say that it runs.
  Runner(const Model &model, const VerifyOptions &options);
  /// Loads the options' file, and so has no compilation.
  explicit Runner(const VerifyOptions &options);
  /// Every node on the CPU, in the model's own dtypes.
  static CompileOptions referenceOptions(CompileOptions options);
  static Runner reference(const Model &model, const CompileOptions &options) {
    return {model, referenceOptions(options), ""};
  }

  /// All such instances draw the same random numbers.
  static runtime::Instance instanceOf(const runtime::Program &program);

  std::string deviceName() const;
  /// What it takes and gives, in words.
  std::string signature() const;
  const Compilation &compilation() const { return compilation_; }
  // Not for a program that was sent away.
  const runtime::Program &program() const { return program_.value(); }
  runtime::Instance &instance() { return instance_.value(); }

  /// Returns the message of a call that was refused or failed.
  std::optional<std::string> run(const TestCall &call);
  pumice_value output(size_t index) const;

private:
  Compilation compilation_;
  std::vector<std::byte> bytes_;
  std::optional<runtime::Program> program_;
  std::optional<runtime::Instance> instance_;
  std::unique_ptr<RemoteProgram> remote_;
};

/// The message of a call that is refused or fails.
std::optional<std::string> refusalOf(const std::function<void()> &call);

/// Refuses a program whose inputs or outputs are not those of `model`.
void requireSameSignature(const Runner &program, const Runner &model,
                          const std::string &programPath);

} // namespace pumice
