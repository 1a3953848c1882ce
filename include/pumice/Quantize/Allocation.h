// Which weights get more than four bits.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pumice {

/// Over all the weights, the most that each gets on top of its four bits.
inline constexpr double kExtraBits = 0.27;

struct Sensitivity {
  int64_t size;
  /// The squared error that it causes in the model's results when it has four bits.
  double error;
};

/// For each, 4, 5, 6 or 8. A bit goes where it removes most error, as long as that is clearly more
/// than it would remove from the average weight.
std::vector<int> allocateBits(std::span<const Sensitivity> weights, int64_t groupSize);

} // namespace pumice
