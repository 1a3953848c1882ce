// Stores the weights of products and embeddings as integers.
#pragma once

#include "pumice/IR/Graph.h"
#include "pumice/Quantize/QuantizedWeight.h"
#include "pumice/Support/FlagUses.h"

namespace pumice {

enum class WeightFormat : uint8_t { Int8, Int4 };

struct PackedWeight;

/// What is known of weights by their contents, so that every lowering packs each one alike and
/// once.
struct WeightLibrary {
  struct Survey {
    /// Keeps the address from being used again.
    std::shared_ptr<const void> owner;
    std::string digest;
    /// Why its exact values may matter.
    std::optional<std::string> objection;
  };

  /// By address and form.
  std::map<std::pair<const std::byte *, std::string>, Survey> surveys;
  /// By CandidateWeight::key.
  std::map<std::string, std::shared_ptr<const PackedWeight>> packed;
};

struct Quantization {
  static constexpr int64_t kGroupAlignment = 8;

  WeightFormat format = WeightFormat::Int8;
  /// The weights in a row that share a scale. A multiple of kGroupAlignment.
  int64_t groupSize = 32;
  /// Paths of modules whose weights stay as they are, with those of the modules within them.
  std::vector<std::string> excludedModules;
  /// Likewise, those whose weights are int8 whatever the format.
  std::vector<std::string> int8Modules;
  /// Copies share it. Calibration fills it with better fits than the weights alone give.
  std::shared_ptr<WeightLibrary> library = std::make_shared<WeightLibrary>();
};

/// Replaces each learned weight of a matrix product or an embedding by a map that decodes integers.
/// All of its users read that map, so a tied weight is stored once. Runs before `simplify`.
/// It is a usage error if there is no such weight, or if a listed module has none.
std::vector<QuantizedWeight> quantizeWeights(
    Module &module, const Quantization &quantization, const FlagUses &uses = {},
    const std::function<void(const std::string &)> &onStage = [](const std::string &) {});

} // namespace pumice
