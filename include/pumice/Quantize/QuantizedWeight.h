#pragma once

#include <cstdint>
#include <string>

namespace pumice {

/// What became of a matrix or a table under `--quantize`.
struct QuantizedWeight {
  std::string name;
  int64_t elements = 0;
  /// Of each level, or of each float if it was left as it is.
  int bits = 0;
  /// The root mean square of its error over that of its weights, both by what each column costs.
  double error = 0;
  std::string reason;
};

} // namespace pumice
