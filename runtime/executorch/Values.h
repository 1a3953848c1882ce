// ExecuTorch's values to and from Pumice's, whose tensors are always row-major.
#pragma once

#include "pumice/pumice.h"

#include <cstddef>
#include <executorch/runtime/core/evalue.h>
#include <vector>

namespace pumice::delegate {

/// Holds what one input's value points to, from call to call.
class InputReader {
public:
  /// The value borrows the tensor's own memory where that is row-major.
  pumice_value read(const executorch::runtime::EValue &argument, const pumice_port &port);

private:
  std::vector<int64_t> shape_;
  std::vector<std::byte> rowMajor_;
};

/// Resizes a tensor, and fills it in its own order of axes.
void writeResult(const pumice_value &result, const pumice_port &port,
                 executorch::runtime::EValue &argument);

} // namespace pumice::delegate
