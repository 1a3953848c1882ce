// The most that a model may hold. Each is far above what real models need.
#pragma once

#include <cstdint>

namespace pumice {

inline constexpr uint64_t kMaxModelNodes = 1'000'000;
inline constexpr uint64_t kMaxModelRank = 16;
/// Of subgraphs, and of lists within an argument.
inline constexpr unsigned kMaxModelNesting = 32;
inline constexpr uint64_t kMaxJsonBytes = uint64_t{1} << 29;
inline constexpr uint64_t kMaxPickleBytes = uint64_t{1} << 22;
/// Over all compressed entries. Stored entries are mapped, and have no limit.
inline constexpr uint64_t kMaxInflatedBytes = uint64_t{1} << 34;

} // namespace pumice
