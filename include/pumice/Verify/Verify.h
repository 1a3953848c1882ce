// Runs a program against the CPU executor, and finds where they part.
#pragma once

#include "pumice/Driver/Compile.h"
#include "pumice/pumice.hpp"

namespace pumice {

struct TestCall {
  std::string name;
  /// Sets the inputs and makes the call.
  std::function<void(runtime::Instance &)> run;
  /// By output: PyTorch's results, where the user has them. They point into `owner`.
  std::map<size_t, pumice_value> expected;
  std::shared_ptr<const void> owner;
  /// Its values are made up, so the model may well refuse them.
  bool isGenerated = false;
};

/// How far a value is from its reference.
struct Deviation {
  std::string name;
  bool agrees = true;
  /// Over the elements that are finite in both.
  double largestError = 0;
  double largestMagnitude = 0;
  double cosine = 1;
  /// What else is wrong, such as the shape or a NaN.
  std::string mismatch;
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
  /// What quantizing the weights cost. It is reported, and never a failure.
  std::vector<Deviation> fromUnquantized;

  bool matchesCpu() const;
  bool matchesExpected() const;
};

struct Verification {
  /// Empty if no node runs on the GPU.
  std::string device;
  /// The error allowed, as a share of an output's largest magnitude.
  double tolerance = 0;
  std::vector<CallOutcome> calls;
  /// These concern the first call that differs from the CPU.
  std::optional<Divergence> divergence;
  std::optional<Overflow> overflow;

  bool passed() const;
};

struct VerifyOptions {
  CompileOptions compile;
  std::string device;
  /// By default it follows the precision and the model's dtypes.
  std::optional<double> tolerance;
  /// Gives the calls, which run in order. If there are none, they are generated.
  std::function<std::vector<TestCall>(const runtime::Program &)> calls;
};

Verification verify(const Model &model, const VerifyOptions &options);

std::string toText(const Verification &verification, bool colour);
std::string toJson(const Verification &verification);

} // namespace pumice
