#pragma once

#include "pumice/IR/Graph.h"
#include "pumice/Support/FlagUses.h"

namespace pumice {

enum class WeightFormat : uint8_t { Int8, Int4 };

struct Quantization {
  static constexpr int64_t kGroupAlignment = 8;

  WeightFormat format = WeightFormat::Int8;
  /// The weights in a row that share a scale. A multiple of kGroupAlignment.
  int64_t groupSize = 32;
  /// Paths of modules whose weights stay as they are, with those of the modules within them.
  std::vector<std::string> excludedModules;
  /// Likewise, those whose weights are int8 whatever the format.
  std::vector<std::string> int8Modules;
};

/// Replaces each learned weight of a matrix product or an embedding by a map that decodes integers.
/// All of its users read that map, so a tied weight is stored once. The integers and their scales
/// are constants, computed while the program is written. Runs before `simplify`.
/// It is a usage error if there is no such weight, or if a listed module has none.
void quantizeWeights(Module &module, const Quantization &quantization, const FlagUses &uses = {});

} // namespace pumice
