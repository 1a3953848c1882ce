#include "pumice/Symbolic/Interval.h"

#include <algorithm>
#include <initializer_list>

namespace pumice {
namespace {

constexpr int64_t kNoLower = Interval::kNoLower;
constexpr int64_t kNoUpper = Interval::kNoUpper;

bool isInfinite(int64_t end) { return end == kNoLower || end == kNoUpper; }
int64_t infinity(bool negative) { return negative ? kNoLower : kNoUpper; }

int64_t addEnds(int64_t a, int64_t b, int64_t unbounded) {
  if (a == unbounded || b == unbounded)
    return unbounded;
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? infinity(a < 0) : sum;
}

int64_t multiplyEnds(int64_t a, int64_t b) {
  if (a == 0 || b == 0)
    return 0;
  int64_t result = 0;
  if (isInfinite(a) || isInfinite(b) || __builtin_mul_overflow(a, b, &result))
    return infinity((a < 0) != (b < 0));
  return result;
}

int64_t divideEnds(int64_t a, int64_t b) {
  if (isInfinite(a))
    return infinity((a < 0) != (b < 0));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Interval spanOf(std::initializer_list<int64_t> ends) { return {std::min(ends), std::max(ends)}; }

} // namespace

Interval operator+(Interval a, Interval b) {
  return {addEnds(a.lower, b.lower, kNoLower), addEnds(a.upper, b.upper, kNoUpper)};
}

Interval operator*(Interval a, Interval b) {
  return spanOf({multiplyEnds(a.lower, b.lower), multiplyEnds(a.lower, b.upper),
                 multiplyEnds(a.upper, b.lower), multiplyEnds(a.upper, b.upper)});
}

Interval floorDiv(Interval a, Interval b) {
  auto over = [&](int64_t low, int64_t high) {
    return spanOf({divideEnds(a.lower, low), divideEnds(a.lower, high), divideEnds(a.upper, low),
                   divideEnds(a.upper, high)});
  };
  if (b.lower < 0 && b.upper > 0)
    return hull(over(b.lower, -1), over(1, b.upper));
  if (b.upper > 0)
    return over(std::max<int64_t>(b.lower, 1), b.upper);
  return b.lower < 0 ? over(b.lower, std::min<int64_t>(b.upper, -1)) : Interval{};
}

Interval mod(Interval a, Interval b) {
  Interval result{b.lower < 0 ? addEnds(b.lower, 1, kNoLower) : 0,
                  b.upper > 0 ? addEnds(b.upper, -1, kNoUpper) : 0};
  if (a.lower >= 0)
    result.upper = std::min(result.upper, a.upper);
  return result;
}

Interval hull(Interval a, Interval b) {
  return {std::min(a.lower, b.lower), std::max(a.upper, b.upper)};
}

} // namespace pumice
