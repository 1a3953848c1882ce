#include "pumice/Support/Suggest.h"

#include "pumice/Support/Text.h"

#include <llvm/ADT/StringRef.h>

namespace pumice {

std::string didYouMean(std::string_view word, std::span<const std::string> candidates) {
  std::string suggestion;
  size_t tooFar = 2 + word.size() / 4;
  for (const std::string &candidate : candidates) {
    size_t distance = llvm::StringRef(word).edit_distance_insensitive(candidate);
    if (distance < tooFar) {
      tooFar = distance;
      suggestion = concat(" Did you mean '", candidate, "'?");
    }
  }
  return suggestion;
}

} // namespace pumice
