#include "pumice/Quantize/Allocation.h"

#include "pumice/Quantize/Pack.h"

#include <algorithm>
#include <array>

namespace pumice {
namespace {

constexpr std::array kWidths = {4, 5, 6, 8};
/// A bit must remove this many times the error that it would from the average weight.
constexpr double kLeastAdvantage = 1.25;
/// Or from the median one, since a single weight may make the average.
constexpr double kLeastAdvantageOverMedian = 3;

/// The error that is left, as a share of that with four bits. It goes with the square of a step.
double errorLeft(int bits) {
  double step = 15.0 / ((1 << bits) - 1);
  return step * step;
}

/// Of the error for each element.
double medianDensity(std::vector<Sensitivity> weights, double size) {
  auto density = [](const Sensitivity &one) { return one.error / static_cast<double>(one.size); };
  std::ranges::sort(weights, {}, density);
  double passed = 0;
  for (const Sensitivity &weight : weights) {
    passed += static_cast<double>(weight.size);
    if (2 * passed >= size)
      return density(weight);
  }
  return 0;
}

struct Widening {
  size_t weight;
  /// A position in kWidths.
  size_t to;
  double bits;
  double gainPerBit;
};

struct Purchase {
  std::vector<int> widths;
  double gain = 0;
};

Purchase buyInOrder(std::span<const Widening> widenings, size_t weights, double budget) {
  Purchase purchase{std::vector(weights, kWidths[0])};
  for (const auto &[weight, to, bits, gainPerBit] : widenings) {
    if (bits <= budget && purchase.widths[weight] == kWidths[to - 1]) {
      purchase.widths[weight] = kWidths[to];
      purchase.gain += bits * gainPerBit;
      budget -= bits;
    }
  }
  return purchase;
}

} // namespace

std::vector<int> allocateBits(std::span<const Sensitivity> weights, int64_t groupSize) {
  double size = 0, error = 0;
  std::vector<Widening> widenings;
  for (size_t index = 0; index < weights.size(); ++index) {
    auto count = static_cast<double>(weights[index].size);
    size += count;
    error += weights[index].error;
    for (size_t to = 1; to < kWidths.size(); ++to) {
      int narrow = kWidths[to - 1], wide = kWidths[to];
      // The smallest groups save as much by losing their offsets as two more bits cost.
      double bits =
          count * std::max(storedBits(wide, groupSize) - storedBits(narrow, groupSize), 1.0);
      widenings.push_back(
          {index, to, bits, weights[index].error * (errorLeft(narrow) - errorLeft(wide)) / bits});
    }
  }
  std::ranges::stable_sort(widenings, std::greater(), &Widening::gainPerBit);

  double leastGain =
      (1 - errorLeft(5)) *
      std::min(kLeastAdvantage * error / size,
               kLeastAdvantageOverMedian * medianDensity({weights.begin(), weights.end()}, size));
  std::erase_if(widenings, [&](const Widening &one) { return one.gainPerBit <= leastGain; });

  // Small weights may leave too little for a large one, such as a table, that gains more in all.
  Purchase best = buyInOrder(widenings, weights.size(), kExtraBits * size);
  auto largest = std::ranges::max_element(widenings, {}, [&](const Widening &one) {
    return one.to == 1 && one.bits <= kExtraBits * size ? one.bits * one.gainPerBit : 0;
  });
  if (largest == widenings.end())
    return best.widths;
  std::rotate(widenings.begin(), largest, largest + 1);
  Purchase other = buyInOrder(widenings, weights.size(), kExtraBits * size);
  return other.gain > best.gain ? other.widths : best.widths;
}

} // namespace pumice
