#include "pumice/Support/Suggest.h"

#include "pumice/Support/Text.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace pumice {
namespace {

/// Ignores case. pumice-device links this, and has no LLVM to ask.
size_t editDistance(std::string_view from, std::string_view to) {
  auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 0; at < to.size(); ++at) {
      size_t replaced = diagonal + (lower(letter) == lower(to[at]) ? 0 : 1);
      diagonal = std::exchange(row[at + 1], std::min({replaced, row[at] + 1, row[at + 1] + 1}));
    }
  }
  return row.back();
}

} // namespace

std::string didYouMean(std::string_view word, std::span<const std::string> candidates) {
  std::string suggestion;
  size_t tooFar = 2 + word.size() / 4;
  for (const std::string &candidate : candidates) {
    size_t distance = editDistance(word, candidate);
    if (distance < tooFar) {
      tooFar = distance;
      suggestion = concat(" Did you mean '", candidate, "'?");
    }
  }
  return suggestion;
}

} // namespace pumice
