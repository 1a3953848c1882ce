#pragma once

#include <cstdint>
#include <string_view>

namespace pumice {

/// Hashes here order terms and so reach the output: they must be the same in every process.
uint64_t stableHash(std::string_view bytes);
uint64_t stableHash(uint64_t seed, uint64_t value);

} // namespace pumice
