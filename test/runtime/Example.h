// The committed programs, each with some calls and PyTorch's results for them.
#pragma once

#include "Call.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <functional>

namespace pumice::test {

class Example {
public:
  explicit Example(const std::string &name, uint32_t formatVersion = 1);
  /// Those of every format version up to the runtime's own.
  static std::vector<Example> all();

  std::string path() const { return folder_ + "/program.pumice"; }
  std::vector<std::byte> bytes(const std::string &name = "program.pumice") const;
  bool has(const std::string &name) const;
  cli::Arrays arrays(const std::string &name) const;
  size_t callCount() const;
  std::string entryPoint(size_t call) const;
  cli::Arrays inputs(size_t call) const;
  cli::Arrays expected(size_t call) const;

  /// Makes one call, and says whether it gave PyTorch's results.
  bool matches(const runtime::Program &program, runtime::Instance &instance, size_t call) const;
  /// Makes every call in order.
  bool matches(const runtime::Program &program, pumice_instance_options options = {}) const;

private:
  std::string folder_;
};

bool agree(const cli::Arrays &actual, const cli::Arrays &expected);
/// Each array that has axes, cut to the start of its first.
cli::Arrays firstRows(cli::Arrays arrays, int64_t count);
/// A view of an array of floats.
pumice_value floatsOf(const cli::Array &array);
cli::Array readBack(const runtime::DeviceTensor &tensor);
cli::Arrays resultsOfCall(const runtime::Program &program, runtime::Instance &instance,
                          cli::Arrays inputs);

struct Outcome {
  pumice_status status = PUMICE_OK;
  std::string message;
};
Outcome outcomeOf(const std::function<void()> &action);

/// Checks that `action` fails with this status, and that its message has these words.
void checkFails(pumice_status status, const std::string &words,
                const std::function<void()> &action);

} // namespace pumice::test
