// The text form of a graph of primitives.
#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

struct PrintOptions {
  /// Otherwise the elements of a large weight are left out, and the text cannot be read back.
  bool allWeights = false;
};

/// The signature, guards and live values.
std::string toString(const Module &module, const PrintOptions &options = {});

/// Reads what `toString` writes, and verifies it. Errors name `origin`.
Module parseGraph(std::string_view text, const std::string &origin);

} // namespace pumice
