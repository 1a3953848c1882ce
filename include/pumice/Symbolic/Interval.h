#pragma once

#include <cstdint>
#include <limits>

namespace pumice {

/// An inclusive range of integers. Arithmetic saturates, and the extreme values mean "no bound".
struct Interval {
  static constexpr int64_t kNoLower = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kNoUpper = std::numeric_limits<int64_t>::max();

  int64_t lower = kNoLower;
  int64_t upper = kNoUpper;

  bool hasUpper() const { return upper != kNoUpper; }
  bool contains(int64_t value) const { return lower <= value && value <= upper; }
  bool fitsInt32() const {
    return lower >= std::numeric_limits<int32_t>::min() &&
           upper <= std::numeric_limits<int32_t>::max();
  }
  bool operator==(const Interval &) const = default;
};

Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
/// Like `mod`, over the divisors other than zero.
Interval floorDiv(Interval a, Interval b);
Interval mod(Interval a, Interval b);
Interval hull(Interval a, Interval b);

} // namespace pumice
