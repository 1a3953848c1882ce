#pragma once

#include "pumice/Support/Text.h"

#include <cstdint>
#include <stdexcept>

namespace pumice {

enum class ErrorKind : uint8_t {
  BadInput,    ///< A bad file, input or device.
  Usage,       ///< A wrong flag or option.
  Unsupported, ///< A valid model that needs something that Pumice lacks.
  Internal,    ///< A broken invariant: a bug in Pumice.
};

/// What the compiler throws. The message names the subject, the cause and the remedy.
class Error : public std::runtime_error {
public:
  Error(ErrorKind kind, const std::string &message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

private:
  ErrorKind kind_;
};

template <class... Parts> [[noreturn]] void fail(ErrorKind kind, const Parts &...parts) {
  throw Error(kind, concat(parts...));
}

/// Checks an invariant, in release builds too.
template <class... Parts> void invariant(bool holds, const Parts &...parts) {
  if (!holds)
    fail(ErrorKind::Internal, parts...);
}

} // namespace pumice
