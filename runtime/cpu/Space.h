// Iteration spaces, and the boxes that the executor evaluates them in.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace pumice::cpu {

inline constexpr size_t kMaxAxes = 64;
inline constexpr size_t kBoxRank = 4;
inline constexpr int64_t kMaxLanes = 2048;

/// One bit for each axis.
using AxisSet = uint64_t;
inline constexpr AxisSet kAllAxes = ~AxisSet{0};
inline bool holds(AxisSet axes, size_t axis) { return ((axes >> axis) & 1) != 0; }

struct AxisRange {
  int64_t begin = 0;
  int64_t size = 0;
  bool operator==(const AxisRange &) const = default;
};
using Space = std::vector<AxisRange>;
using Strides = std::vector<int64_t>;

int64_t pointCount(const Space &space);
/// The first point of each axis that is not in `axes`, and all of those that are.
Space along(const Space &space, AxisSet axes);
/// Row-major over `axes`, and 0 along the others.
Strides denseStrides(const Space &space, AxisSet axes);

/// Parts of a space that together hold each of its points once, in row-major order.
class Blocks {
public:
  /// One part, which is the whole.
  explicit Blocks(Space space);
  /// Cuts `axes` into row-major runs of at most `capacity` points, and leaves other axes as they
  /// are.
  Blocks &cut(AxisSet axes, int64_t capacity);

  int64_t count() const;
  Space operator[](int64_t number) const;

private:
  int64_t countAlong(size_t axis) const { return (space_[axis].size - 1) / sizes_[axis] + 1; }

  Space space_;
  std::vector<int64_t> sizes_;
};

/// Points that are evaluated together, one to a lane, in row-major order.
struct Box {
  const Space &space;
  /// The axes that have more than one point, aligned to the end. Spare ones have a size of 1.
  std::array<size_t, kBoxRank> axes;
  std::array<int64_t, kBoxRank> sizes;
  int64_t lanes;
};

enum class Order : uint8_t {
  RowMajor,
  Square, ///< Boxes reach along several axes, so that a transposed load uses whole cache lines.
};
void forEachBox(const Space &space, Order order, const std::function<void(const Box &)> &visit);

struct Bounds {
  int64_t lowest;
  int64_t highest;
};

/// An integer that changes by a fixed step along each axis of a box.
struct Affine {
  int64_t base = 0;
  std::array<int64_t, kBoxRank> steps{};

  /// Where the box's points lie in memory that holds the first point of `whole` at 0.
  static Affine position(const Box &box, const Space &whole, const Strides &strides);
  bool isUniform() const { return steps == decltype(steps){}; }
  /// Nothing if a value overflows.
  std::optional<Bounds> boundsIn(const Box &box) const;
};

/// Calls `visit(first value, first lane)` for each run along the box's last axis.
template <class Visit> void forEachRun(const Box &box, const Affine &affine, Visit visit) {
  auto step = [&](size_t axis) { return static_cast<uint64_t>(affine.steps[axis]); };
  int64_t lane = 0;
  auto first = static_cast<uint64_t>(affine.base);
  for (int64_t i = 0; i < box.sizes[0]; ++i, first += step(0)) {
    uint64_t second = first;
    for (int64_t j = 0; j < box.sizes[1]; ++j, second += step(1)) {
      uint64_t third = second;
      for (int64_t k = 0; k < box.sizes[2]; ++k, third += step(2), lane += box.sizes[3])
        visit(static_cast<int64_t>(third), lane);
    }
  }
}

} // namespace pumice::cpu
