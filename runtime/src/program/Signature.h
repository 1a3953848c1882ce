#pragma once

#include "program/Schema.h"
#include "pumice/pumice.h"

#include <deque>
#include <span>
#include <string>
#include <vector>

namespace pumice::engine {

/// An entry point's inputs and outputs as the C API shows them.
class Signature {
public:
  /// Any of its plans gives the same.
  Signature(const fb::EntryPoint &entryPoint, const fb::Plan &plan);
  Signature(const Signature &) = delete;
  Signature &operator=(const Signature &) = delete;

  std::span<const pumice_port> inputs() const { return inputs_; }
  std::span<const pumice_port> outputs() const { return outputs_; }

private:
  std::vector<pumice_port> inputs_;
  std::vector<pumice_port> outputs_;
  // Deques, because the ports point into them.
  std::deque<std::vector<int64_t>> shapes_;
  std::deque<pumice_value> bakedValues_;
};

/// A value other than a tensor as Python writes it, or else "a tensor".
std::string describeValue(const pumice_value &value);
/// Such as "float32[1..8, 3, 2..]" or "int 1..8".
std::string describePort(const pumice_port &port);

} // namespace pumice::engine
