// The scale and offset of a group of weights, for each of a strip's rows.
#pragma once

#include "pumice/Quantize/WeightMatrix.h"

namespace pumice {

/// weight = level × scale + offset. Both are numbers that a bfloat16 holds.
struct Lines {
  StripRow scales{};
  StripRow offsets{};
  float lowest = 0;
  float highest = 0;

  StripRow nearestLevels(const StripRow &weights) const;
};

/// With 8 bits, the levels run from -127 to 127 and reach the largest magnitude. With fewer they
/// start at 0, and the line is that with the least squared error, by `costs`, among many tried.
Lines fitLines(std::span<const StripRow> weights, std::span<const float> costs, int bits);

} // namespace pumice
