// A stand-in for Android's hardware buffers.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

struct AHardwareBuffer_Desc { // NOLINT(readability-identifier-naming)
  uint32_t width, height, layers, format;
  uint64_t usage;
  std::array<uint64_t, 2> unused;
};

/// Begins as AHardwareBuffer_Desc does.
struct AHardwareBuffer {
  static constexpr uint32_t kRgba = 1, kYcbcr = 0x23;
  static constexpr uint64_t kSampled = 1 << 8, kColourOutput = 1 << 9;

  AHardwareBuffer_Desc description;
  /// Tightly packed: RGBA, or luma and then interleaved chroma at half the size.
  std::vector<std::vector<uint8_t>> planes;
};

extern "C" [[gnu::visibility("default")]] void
AHardwareBuffer_describe(const AHardwareBuffer *buffer, // NOLINT(readability-identifier-naming)
                         AHardwareBuffer_Desc *description);
