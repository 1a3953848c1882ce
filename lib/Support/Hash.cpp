#include "pumice/Support/Hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pumice {

uint64_t stableHash(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t stableHash(uint64_t seed, uint64_t value) {
  return XXH3_64bits_withSeed(&value, sizeof value, seed);
}

} // namespace pumice
