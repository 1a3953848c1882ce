// NumPy's .npy format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::cli {

/// Dense, row-major and little-endian, whatever the file was.
struct Array {
  /// NumPy's code without the byte order: "f4", "b1", "U5", or "O" for Python's None.
  std::string type;
  std::vector<int64_t> shape;
  std::string data;
};

/// Errors give only the cause. Nothing is ever unpickled.
Array parseNpy(std::string_view file);
/// What precedes the data in a file.
std::string npyHeader(const Array &array);

} // namespace pumice::cli
