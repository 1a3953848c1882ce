#pragma once

#include "pumice/Support/Error.h"

namespace pumice {

/// Operands whose ranks or types do not suit what is built from them. Where they come from a file,
/// its reader blames the file. It must blame no other internal error.
class Misfit : public Error {
public:
  explicit Misfit(const std::string &message) : Error(ErrorKind::Internal, message) {}
};

template <class... Parts> void requireFit(bool holds, const Parts &...parts) {
  if (!holds)
    throw Misfit(concat(parts...));
}

} // namespace pumice
