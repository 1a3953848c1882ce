#include "Lines.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace pumice {
namespace {

/// Each end of a line starts so many steps within the group's range. The first is tried first.
constexpr std::array kCuts = {0.0F, 0.35F, 0.8F, -0.35F};
constexpr int kRefits = 2;

/// Every loop over lanes is written so, and vectorised.
template <class Function> void forEachLane(Function function) {
  for (size_t lane = 0; lane < kStripWidth; ++lane)
    function(lane);
}

float roundedWithin(float x, float lowest, float highest) {
  constexpr float kWithoutFraction = 0x1.8p23F;
  x = x > lowest ? x : lowest;
  x = x < highest ? x : highest;
  return x + kWithoutFraction - kWithoutFraction;
}

float nearestBFloat(float x) {
  auto bits = std::bit_cast<uint32_t>(x);
  return std::bit_cast<float>((bits + 0x7fff + ((bits >> 16) & 1)) & 0xffff0000);
}

/// Works on weights less their mean, in steps of the line through their extremes. There, sums lose
/// little to cancellation even if one column costs thousands of times what the others do.
class LineSearch {
public:
  LineSearch(std::span<const StripRow> weights, std::span<const float> costs, float highest)
      : costs_(costs), total_(std::accumulate(costs.begin(), costs.end(), 0.0F)), highest_(highest),
        lows_(weights[0]), highs_(weights[0]) {
    for (size_t column = 0; column < weights.size(); ++column) {
      float share = costs[column] / total_;
      StripRow row = weights[column];
      forEachLane([&](size_t lane) {
        lows_[lane] = row[lane] < lows_[lane] ? row[lane] : lows_[lane];
        highs_[lane] = row[lane] > highs_[lane] ? row[lane] : highs_[lane];
        means_[lane] += share * row[lane];
      });
    }
    forEachLane([&](size_t lane) {
      float step = (highs_[lane] - lows_[lane]) / highest;
      units_[lane] = step > 0 ? step : 1;
      errors_[lane] = INFINITY;
    });
    points_.assign(weights.begin(), weights.end());
    for (StripRow &row : points_)
      forEachLane([&](size_t lane) { row[lane] = (row[lane] - means_[lane]) / units_[lane]; });
  }

  Lines run() {
    for (float below : kCuts) {
      for (float above : kCuts) {
        StripRow slopes, starts;
        forEachLane([&](size_t lane) {
          slopes[lane] = (highest_ - below - above) / highest_;
          starts[lane] = (lows_[lane] - means_[lane]) / units_[lane] + below;
        });
        refit(slopes, starts);
      }
    }
    for (int round = 0; round < kRefits; ++round)
      refit(slopes_, starts_);

    Lines lines{.highest = highest_};
    forEachLane([&](size_t lane) {
      bool isFlat = highs_[lane] == lows_[lane];
      float scale = nearestBFloat(slopes_[lane] * units_[lane]);
      // Rounding the scale turns the line about the mean.
      float offset = means_[lane] + starts_[lane] / slopes_[lane] * scale;
      lines.scales[lane] = isFlat ? 0 : scale;
      lines.offsets[lane] = nearestBFloat(isFlat ? lows_[lane] : offset);
    });
    return lines;
  }

private:
  /// Rounds to this line, fits a new one to those levels, and keeps that where it is the best yet.
  void refit(StripRow slopes, StripRow starts) {
    // A line that is no better, but for rounding, may not fit a bfloat16 as well as the first.
    constexpr float kLeastGain = 1e-6F;
    StripRow inverses, fits{}, fitSquares{}, misses{}, missSquares{}, products{};
    forEachLane([&](size_t lane) { inverses[lane] = 1 / slopes[lane]; });
    float highest = highest_;
    for (size_t column = 0; column < points_.size(); ++column) {
      float cost = costs_[column];
      const StripRow &row = points_[column];
      forEachLane([&](size_t lane) {
        float level = roundedWithin((row[lane] - starts[lane]) * inverses[lane], 0, highest);
        float fit = level * slopes[lane] + starts[lane], miss = row[lane] - fit;
        fits[lane] += cost * fit;
        fitSquares[lane] += cost * fit * fit;
        misses[lane] += cost * miss;
        missSquares[lane] += cost * miss * miss;
        products[lane] += cost * miss * fit;
      });
    }
    forEachLane([&](size_t lane) {
      float spread = fitSquares[lane] - fits[lane] * fits[lane] / total_;
      float shared = products[lane] - misses[lane] * fits[lane] / total_;
      float turn = spread > 2 * std::abs(shared) ? shared / spread : 0;
      float error = missSquares[lane] - misses[lane] * misses[lane] / total_ - turn * shared;
      float slope = slopes[lane] * (1 + turn);
      float start = starts[lane] * (1 + turn) + (misses[lane] - turn * fits[lane]) / total_;
      bool isBetter = error < errors_[lane] - kLeastGain * total_;
      errors_[lane] = isBetter ? error : errors_[lane];
      slopes_[lane] = isBetter ? slope : slopes_[lane];
      starts_[lane] = isBetter ? start : starts_[lane];
    });
  }

  std::span<const float> costs_;
  float total_;
  float highest_;
  StripRow lows_;
  StripRow highs_;
  StripRow means_{};
  StripRow units_{};
  std::vector<StripRow> points_;
  // The best line so far.
  StripRow slopes_{};
  StripRow starts_{};
  StripRow errors_{};
};

Lines search(std::span<const StripRow> weights, std::span<const float> costs, int bits) {
  return LineSearch(weights, costs, static_cast<float>((1 << bits) - 1)).run();
}

#ifdef __x86_64__
/// The same operations, and so the same lines, on twice as many lanes.
[[gnu::target("avx2"), gnu::flatten]] Lines searchWithAvx2(std::span<const StripRow> weights,
                                                           std::span<const float> costs, int bits) {
  return search(weights, costs, bits);
}
#endif

} // namespace

StripRow Lines::nearestLevels(const StripRow &weights) const {
  StripRow levels;
  forEachLane([&](size_t lane) {
    float scale = scales[lane] > 0 ? scales[lane] : 1;
    levels[lane] = roundedWithin((weights[lane] - offsets[lane]) / scale, lowest, highest);
  });
  return levels;
}

Lines fitLines(std::span<const StripRow> weights, std::span<const float> costs, int bits) {
#ifdef __x86_64__
  if (bits < 8 && __builtin_cpu_supports("avx2"))
    return searchWithAvx2(weights, costs, bits);
#endif
  if (bits < 8)
    return search(weights, costs, bits);
  Lines lines{.lowest = -127, .highest = 127};
  StripRow largest{};
  for (const StripRow &row : weights)
    forEachLane([&](size_t lane) { largest[lane] = std::max(largest[lane], std::abs(row[lane])); });
  forEachLane(
      [&](size_t lane) { lines.scales[lane] = nearestBFloat(largest[lane] / lines.highest); });
  return lines;
}

} // namespace pumice
