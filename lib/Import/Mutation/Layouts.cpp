#include "Mutation/Layouts.h"

#include <algorithm>
#include <numeric>

namespace pumice {

int64_t atLargeSizes(Expr expr) {
  static constexpr int64_t kLargeAndDivisible = 6720;
  if (std::optional<int64_t> constant = expr.constant())
    return *constant;
  Expr value = rewrite(expr, [](Expr part) -> std::optional<Expr> {
    if (part.kind() != ExprKind::Symbol || part.isReal())
      return std::nullopt;
    return std::clamp(kLargeAndDivisible, part.range().lower, part.range().upper);
  });
  return value.constant().value_or(-1);
}

bool holdsFromSmallToLarge(Expr condition) {
  auto holdsWhenSmall = [&](Expr symbol) {
    Expr least = std::clamp<int64_t>(2, symbol.range().lower, symbol.range().upper);
    auto shrink = [&](Expr part) { return part == symbol ? std::optional(least) : std::nullopt; };
    return atLargeSizes(rewrite(condition, shrink)) == 1;
  };
  return atLargeSizes(condition) == 1 && std::ranges::all_of(symbolsOf(condition), holdsWhenSmall);
}

static bool isSameAsTraced(Expr a, Expr b) { return a == b || atLargeSizes(a) == atLargeSizes(b); }

TracedLayout layoutOf(const ModelValue &tensor) {
  if (tensor.layout)
    return *tensor.layout;
  TracedLayout dense;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
    dense.strides.push_back(product(std::span(tensor.shape).subspan(axis + 1)));
  return dense;
}

static bool isDenseIn(const ModelValue &tensor, const std::vector<size_t> &order) {
  if (!tensor.layout || std::ranges::count(tensor.shape, Expr(0)) != 0)
    return true;
  Expr expected = 1;
  for (size_t position = order.size(); position-- > 0;) {
    size_t axis = order[position];
    if (tensor.shape[axis] != Expr(1) && !isSameAsTraced(tensor.layout->strides[axis], expected))
      return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

static std::vector<size_t> rowMajorOrder(const ModelValue &tensor) {
  std::vector<size_t> order(tensor.shape.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

bool isRowMajor(const ModelValue &tensor) { return isDenseIn(tensor, rowMajorOrder(tensor)); }

std::optional<std::vector<size_t>> denseOrder(const ModelValue &tensor) {
  std::vector<size_t> order = rowMajorOrder(tensor);
  if (isDenseIn(tensor, order))
    return order;
  std::vector<Expr> strides = layoutOf(tensor).strides;
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t axis) { return atLargeSizes(strides[axis]); });
  return isDenseIn(tensor, order) ? std::optional(order) : std::nullopt;
}

bool haveSameStrides(const ModelValue &a, const ModelValue &b) {
  if (a.shape.size() != b.shape.size())
    return false;
  std::vector<Expr> ofA = layoutOf(a).strides;
  std::vector<Expr> ofB = layoutOf(b).strides;
  for (size_t axis = 0; axis < ofA.size(); ++axis)
    if (a.shape[axis] != Expr(1) && !isSameAsTraced(ofA[axis], ofB[axis]))
      return false;
  return true;
}

Expr whenStridesAgree(const ModelValue &a, const ModelValue &b) {
  if (a.shape.size() != b.shape.size())
    return 0;
  std::vector<Expr> ofA = layoutOf(a).strides;
  std::vector<Expr> ofB = layoutOf(b).strides;
  Expr agree = 1;
  for (size_t axis = 0; axis < ofA.size(); ++axis)
    agree = both(agree, either(isEqual(a.shape[axis], 1), isEqual(ofA[axis], ofB[axis])));
  return agree;
}

Expr whenViewableAs(const ModelValue &tensor, const Shape &shape) {
  std::span<const Expr> sizes = tensor.shape;
  std::vector<Expr> strides = layoutOf(tensor).strides;
  Expr viewable = 1;
  // The memory that the next axis spans, passing over those of size 1.
  Expr spanned = 0;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    Expr following = product(sizes.subspan(axis + 1));
    Expr isSingle = isEqual(sizes[axis], 1);
    Expr fits = either(isSingle, isEqual(strides[axis], spanned));
    // A jump in memory is allowed where the new shape has a boundary too.
    for (size_t boundary = 0; boundary <= shape.size(); ++boundary)
      fits = either(fits, isEqual(following, product(std::span(shape).subspan(boundary))));
    viewable = both(viewable, fits);
    spanned = select(isSingle, spanned, strides[axis] * sizes[axis]);
  }
  return viewable;
}

} // namespace pumice
