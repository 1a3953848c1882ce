// Rounds a weight to integers, and lays those out for kernels.
#pragma once

#include "pumice/Quantize/Metric.h"

namespace pumice {

/// Some bits of each level of a matrix. Neighbouring weights lie in the same bits of a word's four
/// bytes, so a kernel gets four from one shift and one mask.
struct Plane {
  static constexpr int64_t kLanes = 4;

  /// 1, 2, 4 or 8.
  int bits;
  /// Of its lowest bit in a level.
  int place;
  int64_t bytesInRow = 0;
  std::vector<uint8_t> bytes;

  int64_t weightsInWord() const { return kLanes * 8 / bits; }
};

struct PackedWeight {
  /// 4, 5, 6 or 8. Levels of 8 bits are signed, and have no offsets.
  int bits = 0;
  int64_t groupSize = 0;
  int64_t groupsInRow = 0;
  std::vector<Plane> planes;
  /// The bits of a bfloat16 for each group.
  std::vector<uint16_t> scales;
  std::vector<uint16_t> offsets;
  /// The cost of its errors, as a share of what it would cost to lose the whole weight.
  double squaredError = 0;
  /// Why it has these bits.
  std::string reason;

  void decodeRow(int64_t row, std::span<float> weights) const;
};

/// With its share of a scale and an offset.
double storedBits(int bits, int64_t groupSize);

/// Uses every core, and gives the same bytes with any number of them.
PackedWeight pack(const WeightMatrix &matrix, int bits, int64_t groupSize, const Metric &metric);

} // namespace pumice
