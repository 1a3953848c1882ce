// Runs a program against the CPU executor, and finds where they part.
#pragma once

#include "pumice/Driver/Compile.h"
#include "pumice/pumice.hpp"

namespace pumice {

struct TestCall {
  std::string name;
  /// Sets the inputs and makes the call.
  std::function<void(runtime::Instance &)> run;
  /// By input: what `run` sets. They live as long as it does.
  std::map<size_t, pumice_value> inputs;
  /// By output: PyTorch's results, where the user has them. They point into `owner`.
  std::map<size_t, pumice_value> expected;
  std::shared_ptr<const void> owner;
};

/// How far a value is from its reference.
struct Deviation {
  std::string name;
  bool agrees = true;
  /// Over the elements that are finite in both.
  double largestError = 0;
  double largestMagnitude = 0;
  double cosine = 1;
  /// The error as a share of the magnitude. For exact integers, the share of them that differ.
  double share = 0;
  /// What else is wrong, such as the shape or a NaN.
  std::string mismatch;
  /// Why it agrees though its error is past the tolerance.
  std::string excuse;
};

/// A kernel, and the node whose result it stores.
struct Culprit {
  size_t kernel = 0;
  std::string kernelName;
  std::vector<std::string> kernelNodes;
  SourceNode node;
};

struct Divergence {
  Culprit culprit;
  Deviation deviation;
};

struct Overflow {
  Culprit culprit;
  double magnitude = 0;
  /// Of every result that overflows, in order. An empty path is the model itself.
  std::vector<std::string> modules;
};

struct CallOutcome {
  std::string name;
  /// Why a generated call could not be used.
  std::string skipped;
  /// The error of a call that failed only in the program under test.
  std::string failure;
  std::vector<Deviation> fromCpu;
  /// With quantized weights, it is the unquantized model that should give the expected results.
  std::vector<Deviation> fromExpected;
  /// What quantizing the weights cost. Only a limit on that makes any disagree.
  std::vector<Deviation> fromUnquantized;

  bool matchesCpu() const;
  bool matchesExpected() const;
  bool isWithinLimit() const;
};

struct Verification {
  /// Empty if no node runs on the GPU.
  std::string device;
  /// Empty if the program was lowered for the purpose.
  std::string programPath;
  /// The error allowed, as a share of an output's largest magnitude.
  double tolerance = 0;
  std::optional<double> quantizationLimit;
  Narrowing narrowing;
  std::vector<CallOutcome> calls;
  /// These concern the first call that differs from the CPU.
  std::optional<Divergence> divergence;
  std::optional<Overflow> overflow;

  bool passed() const;
};

/// A program on another machine. As with an instance, its state carries over from call to call, its
/// memory is poisoned, and its seed is `kSeed`.
class RemoteProgram {
public:
  static constexpr uint64_t kSeed = 1;

  virtual ~RemoteProgram() = default;
  virtual std::string deviceName() const = 0;
  virtual std::span<const pumice_port> inputs() const = 0;
  virtual std::span<const pumice_port> outputs() const = 0;
  /// Returns the message of a call that was refused or failed.
  virtual std::optional<std::string> run(const std::map<size_t, pumice_value> &inputs) = 0;
  virtual pumice_value output(size_t index) const = 0;
};

struct VerifyOptions {
  CompileOptions compile;
  /// If not empty, the file to test, which was lowered from the model with `compile`.
  std::string programPath;
  /// The one that the model is, if the file has several.
  std::optional<std::string> entryPoint;
  std::string device;
  /// If set, the program under test runs where this sends it.
  std::function<std::unique_ptr<RemoteProgram>(std::span<const std::byte>,
                                               const std::optional<std::string> &entryPoint)>
      sendAway;
  /// By default it follows the precision and the model's dtypes.
  std::optional<double> tolerance;
  /// The largest Deviation::share that quantizing may cost.
  std::optional<double> quantizationLimit;
  /// Gives the calls, which run in order. If there are none, they are generated.
  std::function<std::vector<TestCall>(const runtime::Program &)> calls;
};

Verification verify(const Model &model, const VerifyOptions &options);

std::string toText(const Verification &verification, bool colour);
std::string toJson(const Verification &verification);

} // namespace pumice
