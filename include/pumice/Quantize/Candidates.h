// Finds the weights that a model uses as matrices or tables.
#pragma once

#include "pumice/Quantize/Quantize.h"

namespace pumice {

struct MatrixUse {
  ValueId user;
  /// What a product multiplies each row by. Nothing for a look-up, or a use of parts of rows.
  std::optional<Scalar> activation;
};

struct CandidateWeight {
  ValueId weight;
  /// The axis that is summed over, or that a table's rows run along.
  size_t axis;
  std::vector<MatrixUse> uses;
  /// The fewest that the flags allow: 4 or 8.
  int bits = 0;
  /// Says why it has those, or why it must stay as it is.
  std::string reason;
  /// Its name in the library, or empty if it must stay as it is.
  std::string key;
};

/// In the order of their first uses.
std::vector<CandidateWeight> findCandidates(const Module &module, const Quantization &quantization,
                                            const FlagUses &uses);

} // namespace pumice
