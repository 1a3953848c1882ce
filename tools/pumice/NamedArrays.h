// Weights and state from files, by name.
#pragma once

#include "Npz.h"

#include "pumice/pumice.hpp"

namespace pumice::cli {

/// The tensors of a safetensors or .npz file. The contents decide which, not the name.
class NamedArrays {
public:
  /// `ports` are the tensors that they are meant for.
  NamedArrays(const std::string &path, const std::vector<pumice_port> &ports);
  NamedArrays(const NamedArrays &) = delete;
  NamedArrays &operator=(const NamedArrays &) = delete;

  /// They point into this object.
  std::span<const pumice_named_value> values() const { return values_; }

private:
  void readSafetensors(const std::string &path);

  std::string file_;
  Arrays arrays_;
  std::vector<pumice_named_value> values_;
};

} // namespace pumice::cli
