// Pumice's failures as ExecuTorch's.
#pragma once

#include <executorch/runtime/core/error.h>

namespace pumice::delegate {

/// Logs the whole message of the exception that is being handled, and gives its code.
executorch::runtime::Error reportFailure() noexcept;

} // namespace pumice::delegate
