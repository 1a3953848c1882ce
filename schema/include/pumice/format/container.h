// The file around the FlatBuffer: a header, the FlatBuffer, then the data section.
#pragma once

#include <array>
#include <cstdint>

namespace pumice::format {

inline constexpr std::array<char, 8> kMagic = {'P', 'U', 'M', 'I', 'C', 'E', '\r', '\n'};
inline constexpr uint32_t kVersion = 2;
/// The data section, and every blob in it, starts at a multiple of this.
inline constexpr uint64_t kDataAlignment = 256;

/// The name of the entry point of a program that was lowered from one model.
inline constexpr const char *kSoleEntryPoint = "forward";
/// Stands for the last plan of each entry point, whatever that is called.
inline constexpr const char *kBaselinePlan = "baseline";

/// Little-endian. The FlatBuffer starts right after it.
struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t reserved;
  uint64_t flatBufferSize;
  uint64_t dataOffset;
  uint64_t fileSize;
  /// XXH3, 64 bits, of the whole file with this field taken as zero.
  uint64_t checksum;
  std::array<uint64_t, 2> padding;
};
static_assert(sizeof(Header) == 64);

} // namespace pumice::format
