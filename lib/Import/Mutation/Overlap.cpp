#include "Mutation/Overlap.h"

#include "Mutation/Layouts.h"

#include <algorithm>

namespace pumice {
namespace {

/// Any number of steps of one stride, from `fewest` to `most`.
struct Steps {
  Expr stride;
  Expr fewest;
  Expr most;
};

/// Asks whether some choice of steps covers a distance. A search that grows too long says yes.
class StepSearch {
public:
  explicit StepSearch(const std::vector<Steps> &steps) {
    for (const Steps &more : steps) {
      auto same = std::ranges::find(steps_, more.stride, &Steps::stride);
      if (same != steps_.end())
        *same = {more.stride, same->fewest + more.fewest, same->most + more.most};
      else if (more.stride != 0 && (more.fewest != 0 || more.most != 0))
        steps_.push_back(more);
    }
    std::ranges::stable_sort(steps_, std::greater(),
                             [](const Steps &some) { return atLargeSizes(some.stride); });
  }

  Expr reaches(Expr distance, size_t level = 0) {
    if (level == steps_.size())
      return isEqual(distance, 0);
    auto [stride, fewest, most] = steps_[level];
    // The shorter strides must cover the rest, which leaves few choices for this one.
    Expr least = distance, greatest = distance;
    for (const Steps &shorter : std::span(steps_).subspan(level + 1)) {
      least = least - shorter.stride * shorter.most;
      greatest = greatest - shorter.stride * shorter.fewest;
    }
    Expr divisor = max(stride, 1);
    Expr first = max(fewest, ceilDiv(least, divisor));
    Expr last = min(most, floorDiv(greatest, divisor));
    if (level + 1 == steps_.size())
      return either(isEqual(stride, 0), isAtMost(first, last));

    bool isFixed = first.constant() && last.constant();
    Expr found = isEqual(stride, 0);
    for (int64_t choice = 0; found != 1; ++choice) {
      Expr exists = isAtMost(first + choice, last);
      effort_ += isFixed ? 1 : kMostEffort / kMostSymbolicChoices;
      if (exists == 0 || effort_ > kMostEffort || (!isFixed && choice == 2))
        return either(found, both(exists, liesOnGrid(distance, level)));
      found = either(found, both(exists, reaches(distance - (first + choice) * stride, level + 1)));
    }
    return found;
  }

private:
  static constexpr int64_t kMostEffort = 16384;
  static constexpr int64_t kMostSymbolicChoices = 32;

  /// Interleaved views never meet if every stride is a multiple of one that their distance is not.
  Expr liesOnGrid(Expr distance, size_t level) const {
    Expr unit = max(steps_.back().stride, 1);
    Expr lies = isEqual(mod(distance, unit), 0);
    for (const Steps &some : std::span(steps_).subspan(level))
      lies = either(lies, negation(isEqual(mod(some.stride, unit), 0)));
    return lies;
  }

  std::vector<Steps> steps_;
  int64_t effort_ = 0;
};

Expr hasElements(const Footprint &view) {
  Expr has = 1;
  for (Expr size : view.sizes)
    has = both(has, isLess(0, size));
  return has;
}

} // namespace

Expr mayOverlapItself(const Footprint &view) {
  // Two positions first differ along some axis, and along each later one in either direction.
  Expr overlaps = 0;
  std::vector<Steps> later;
  for (size_t axis = view.sizes.size(); axis-- > 0;) {
    Expr longest = view.sizes[axis] - 1;
    std::vector<Steps> steps = later;
    steps.push_back({view.strides[axis], 1, longest});
    if (longest != 0)
      overlaps = either(overlaps, both(isLess(0, longest), StepSearch(steps).reaches(0)));
    later.push_back({view.strides[axis], -longest, longest});
  }
  return both(hasElements(view), overlaps);
}

Expr mayShareAnElement(const Footprint &a, const Footprint &b) {
  int64_t unit = std::min(a.elementBytes, b.elementBytes);
  std::vector<Steps> steps = {{unit, 1 - b.elementBytes / unit, a.elementBytes / unit - 1}};
  for (size_t axis = 0; axis < a.sizes.size(); ++axis)
    steps.push_back({a.strides[axis], 0, a.sizes[axis] - 1});
  for (size_t axis = 0; axis < b.sizes.size(); ++axis)
    steps.push_back({b.strides[axis], 1 - b.sizes[axis], 0});
  return both(both(hasElements(a), hasElements(b)), StepSearch(steps).reaches(b.offset - a.offset));
}

Expr readsBehind(const Footprint &target, const Footprint &operand) {
  Expr lead = operand.offset - target.offset;
  for (size_t fromEnd = 1; fromEnd <= target.sizes.size(); ++fromEnd) {
    size_t axis = target.sizes.size() - fromEnd;
    Expr stride = 0;
    if (fromEnd <= operand.sizes.size()) {
      size_t own = operand.sizes.size() - fromEnd;
      stride = select(isEqual(operand.sizes[own], target.sizes[axis]), operand.strides[own], 0);
    }
    lead += min(stride - target.strides[axis], 0) * (target.sizes[axis] - 1);
  }
  return isLess(lead, 0);
}

} // namespace pumice
