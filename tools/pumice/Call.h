// Between NumPy arrays and a program's inputs and outputs.
#pragma once

#include "Npz.h"

#include "pumice/pumice.hpp"

#include <optional>

namespace pumice::cli {

/// NumPy's code for a dtype. NumPy has no bfloat16, so that travels as float32.
std::string numpyType(pumice_dtype dtype);

/// A view of `array`, converted in place for `port`. Nothing if no value has its dtype.
std::optional<pumice_value> valueFor(const pumice_port &port, Array &array);

/// A copy of a value that is not None.
Array arrayOf(const pumice_value &value);

/// One call's inputs, matched to a program's by name or by position.
class Call {
public:
  Call(const runtime::Program &program, const std::string &path)
      : Call(program, readArrays(path), path) {}
  /// Errors begin with `origin`.
  Call(const runtime::Program &program, Arrays arrays, std::string origin);
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  /// Sets the inputs and makes the call. Outputs may point into this object.
  void run(runtime::Instance &instance) const;
  /// By input.
  const std::map<size_t, pumice_value> &values() const { return values_; }

private:
  std::string origin_;
  Arrays arrays_;
  /// They point into `arrays_`.
  std::map<size_t, pumice_value> values_;
};

/// A copy of the last call's outputs, by name. One that is None is left out.
Arrays resultsOf(const runtime::Program &program, const runtime::Instance &instance);

} // namespace pumice::cli
