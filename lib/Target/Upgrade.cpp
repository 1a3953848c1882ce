#include "Fields.h"
#include "pumice/Support/Text.h"

#include <nlohmann/json.hpp>

#include <regex>

namespace pumice {
namespace {

/// A tile was its sides, its parts and its slabs, as in "32x64x64/2x4x1/1".
std::string scheduleOfTile(const std::string &problem, const std::string &tile) {
  static const std::regex wide(R"((\d+)x(\d+)x(\d+)/wide(\d+)/(\d+))");
  static const std::regex divided(R"((\d{1,4})x(\d+)x(\d+)/([1-9]\d{0,3})x(\d+)x(\d+)/(\d+))");
  std::smatch parts;
  if (std::regex_match(tile, parts, wide))
    return parts.format("wide m=$1 n=$2 k=$3 subgroups=$4 slabs=$5");
  if (!std::regex_match(tile, parts, divided))
    return tile;
  if (problem.starts_with("matrix"))
    return parts.format("matrices m=$1 n=$2 k=$3 rows=$4 columns=$5 split=$6 slabs=$7");
  int cell = std::stoi(parts.str(1)) / std::stoi(parts.str(4));
  return parts.format(concat("registers m=$1 n=$2 k=$3 cell=", cell, " split=$6"));
}

} // namespace

void upgradeFromVersion1(nlohmann::ordered_json &file) {
  // There was no key for the second of each pair, and the first stood for both.
  for (auto [stated, implied] :
       {std::pair{"maxMemoryAllocationSize", "maxBufferSize"},
        {"maxPerStageDescriptorStorageBuffers", "maxDescriptorSetStorageBuffers"},
        {"maxPerStageDescriptorStorageImages", "maxDescriptorSetStorageImages"},
        {"maxPerStageDescriptorSampledImages", "maxDescriptorSetSampledImages"}})
    if (file.contains(stated))
      file.emplace(implied, nlohmann::ordered_json(file[stated]));
  if (!file.contains("tuning"))
    return;
  for (const auto &entry : file["tuning"].items())
    if (entry.value().is_string())
      entry.value() = scheduleOfTile(entry.key(), entry.value());
  // Tiles were measured with no budget.
  if (!file["tuning"].empty())
    file.emplace("registerBudget", 255);
}

} // namespace pumice
