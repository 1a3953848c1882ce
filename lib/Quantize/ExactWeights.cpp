#include "ExactWeights.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Quantize/WeightMatrix.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pumice {
namespace {

/// The mildest mask in common use. It would swamp the other weights of its group.
constexpr float kHuge = 1e4;

struct StripFacts {
  float first = 0;
  bool isModerate = true;
  bool isWhole = true;
  bool isUniform = true;
};

StripFacts factsOf(std::span<const StripRow> strip) {
  float first = strip[0][0];
  int huge = 0, fractional = 0, different = 0;
  for (const StripRow &row : strip) {
    for (float element : row) {
      bool isModerate = std::abs(element) < kHuge;
      float safe = isModerate ? element : 0;
      huge |= isModerate ? 0 : 1;
      fractional |= safe != static_cast<float>(static_cast<int32_t>(safe)) ? 1 : 0;
      different |= element != first ? 1 : 0;
    }
  }
  return {first, huge == 0, fractional == 0, different == 0};
}

std::optional<std::string> objectionTo(std::span<const StripFacts> strips) {
  auto isAsFirst = [&](const StripFacts &strip) {
    return strip.isUniform && strip.first == strips[0].first;
  };
  if (!std::ranges::all_of(strips, &StripFacts::isModerate))
    return "it holds huge values, as a mask does";
  if (std::ranges::all_of(strips, &StripFacts::isWhole) && !std::ranges::all_of(strips, isAsFirst))
    return "it is a table of whole numbers";
  return std::nullopt;
}

} // namespace

std::vector<bool> valuesUsedAsIntegers(const Graph &graph) {
  std::vector<bool> used(graph.values.size());
  auto markLoads = [&](Scalar root) {
    for (Scalar load : loadsOf(root))
      used[load->tensor] = used[load->tensor] || isFloating(load.type());
  };
  std::vector<ValueId> live = graph.liveValues();
  for (ValueId id : std::views::reverse(live)) {
    const Value &value = graph[id];
    if (used[id] && value.is<prim::Map>())
      markLoads(value.get<prim::Map>().element);
    forEachPart(value.bodies(), [&](Scalar part) {
      if (part.op() == ScalarOp::Convert && isInteger(part.type()) &&
          isFloating(part.operand(0).type()))
        markLoads(part.operand(0));
    });
  }
  return used;
}

const WeightLibrary::Survey &survey(const Value &weight, size_t axis, WeightLibrary &library) {
  const TensorData &data = *weight.data();
  std::string form = concat(weight.dtype, weight.shape, join(data.strides), " along ", axis,
                            data.isLearned ? "" : " exactly");
  auto [entry, isNew] = library.surveys.try_emplace({data.bytes.data(), form}, data.owner);
  WeightLibrary::Survey &found = entry->second;
  if (!data.isLearned)
    found.objection = "it is a buffer or a constant, not a parameter";
  // Zeros that stand in for different weights must not pass for one.
  if (data.isAbsent)
    found.digest = weight.name;
  if (!isNew || found.objection || data.isAbsent)
    return found;

  WeightMatrix matrix(weight, axis);
  std::vector<StripFacts> facts(matrix.stripCount());
  std::vector<XXH128_hash_t> hashes(matrix.stripCount());
  matrix.forEachStrip([&](int64_t firstRow, std::span<const StripRow> strip) {
    facts[firstRow / kStripWidth] = factsOf(strip);
    hashes[firstRow / kStripWidth] = XXH3_128bits(strip.data(), strip.size_bytes());
  });
  XXH128_hash_t hash = XXH3_128bits(hashes.data(), std::span(hashes).size_bytes());
  found.digest = concat(matrix.rows(), "x", matrix.columns(), " ", hash.high64, ".", hash.low64);
  found.objection = objectionTo(facts);
  return found;
}

} // namespace pumice
