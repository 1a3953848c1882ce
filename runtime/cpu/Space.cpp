#include "Space.h"

#include <algorithm>

namespace pumice::cpu {
namespace {

/// Runs shorter than this spend their time on the loop around them.
constexpr int64_t kLongRun = 64;

void forEachTile(const Space &space, const std::vector<int64_t> &tileSizes,
                 const std::function<void(const Space &)> &visit) {
  Space tile = space;
  for (size_t axis = 0; axis < space.size(); ++axis)
    tile[axis].size = tileSizes[axis];
  auto advance = [&](size_t axis) {
    int64_t end = space[axis].begin + space[axis].size;
    int64_t next = tile[axis].begin + tile[axis].size;
    int64_t begin = next < end ? next : space[axis].begin;
    tile[axis] = {begin, std::min(tileSizes[axis], end - begin)};
    return next < end;
  };
  for (bool more = true; more;) {
    visit(tile);
    more = false;
    for (size_t axis = space.size(); axis-- > 0 && !more;)
      more = advance(axis);
  }
}

bool isEmpty(const Space &space) {
  return std::ranges::any_of(space, [](AxisRange range) { return range.size == 0; });
}

std::vector<int64_t> boxSizes(const Space &space, Order order) {
  std::vector<size_t> axes;
  for (size_t axis = space.size(); axis-- > 0 && axes.size() < kBoxRank;)
    if (space[axis].size > 1)
      axes.push_back(axis);

  std::vector<int64_t> sizes(space.size(), 1);
  int64_t lanes = 1;
  auto grow = [&](size_t axis, int64_t wish) {
    lanes /= sizes[axis];
    sizes[axis] = std::min({wish, space[axis].size, kMaxLanes / lanes});
    lanes *= sizes[axis];
  };
  for (int64_t side = 4; order == Order::Square && side < kMaxLanes; side *= 2)
    for (size_t axis : axes)
      grow(axis, axis == axes[0] ? std::max(side, kLongRun) : side);
  for (size_t axis : axes)
    grow(axis, kMaxLanes);
  return sizes;
}

} // namespace

int64_t pointCount(const Space &space) {
  if (isEmpty(space))
    return 0;
  int64_t count = 1;
  for (AxisRange range : space)
    count *= range.size;
  return count;
}

Space along(const Space &space, AxisSet axes) {
  Space part = space;
  for (size_t axis = 0; axis < space.size(); ++axis)
    if (!holds(axes, axis))
      part[axis].size = 1;
  return part;
}

Strides denseStrides(const Space &space, AxisSet axes) {
  Strides strides(space.size(), 0);
  int64_t stride = 1;
  for (size_t axis = space.size(); axis-- > 0;) {
    if (holds(axes, axis)) {
      strides[axis] = stride;
      stride *= space[axis].size;
    }
  }
  return strides;
}

Blocks::Blocks(Space space) : space_(std::move(space)) {
  for (AxisRange range : space_)
    sizes_.push_back(std::max<int64_t>(range.size, 1));
}

Blocks &Blocks::cut(AxisSet axes, int64_t capacity) {
  for (size_t axis = space_.size(); axis-- > 0;) {
    if (holds(axes, axis)) {
      sizes_[axis] = std::clamp<int64_t>(capacity, 1, sizes_[axis]);
      capacity /= sizes_[axis];
    }
  }
  return *this;
}

int64_t Blocks::count() const {
  if (isEmpty(space_))
    return 0;
  int64_t count = 1;
  for (size_t axis = 0; axis < space_.size(); ++axis)
    count *= countAlong(axis);
  return count;
}

Space Blocks::operator[](int64_t number) const {
  Space block = space_;
  for (size_t axis = space_.size(); axis-- > 0;) {
    int64_t offset = number % countAlong(axis) * sizes_[axis];
    block[axis] = {space_[axis].begin + offset, std::min(sizes_[axis], space_[axis].size - offset)};
    number /= countAlong(axis);
  }
  return block;
}

void forEachBox(const Space &space, Order order, const std::function<void(const Box &)> &visit) {
  if (isEmpty(space))
    return;
  forEachTile(space, boxSizes(space, order), [&](const Space &tile) {
    Box box{tile, {}, {1, 1, 1, 1}, 1};
    size_t spare = kBoxRank;
    for (size_t axis = tile.size(); axis-- > 0;) {
      if (tile[axis].size > 1) {
        box.axes[--spare] = axis;
        box.sizes[spare] = tile[axis].size;
        box.lanes *= tile[axis].size;
      }
    }
    visit(box);
  });
}

Affine Affine::position(const Box &box, const Space &whole, const Strides &strides) {
  Affine affine;
  for (size_t axis = 0; axis < whole.size(); ++axis)
    affine.base += (box.space[axis].begin - whole[axis].begin) * strides[axis];
  for (size_t i = 0; i < kBoxRank; ++i)
    affine.steps[i] = box.sizes[i] > 1 ? strides[box.axes[i]] : 0;
  return affine;
}

std::optional<Bounds> Affine::boundsIn(const Box &box) const {
  Bounds bounds{base, base};
  for (size_t i = 0; i < kBoxRank; ++i) {
    int64_t &side = steps[i] < 0 ? bounds.lowest : bounds.highest;
    int64_t reach = 0;
    if (__builtin_mul_overflow(steps[i], box.sizes[i] - 1, &reach) ||
        __builtin_add_overflow(side, reach, &side))
      return std::nullopt;
  }
  return bounds;
}

} // namespace pumice::cpu
