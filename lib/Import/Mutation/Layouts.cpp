#include "Mutation/Layouts.h"

#include <algorithm>
#include <numeric>

namespace pumice {

/// Tracing writes one stride in many ways, so strides are compared at one large size of each
/// symbol.
static int64_t atLargeSizes(Expr expr) {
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

bool overlapsItself(const ModelValue &tensor) {
  std::vector<Expr> strides = layoutOf(tensor).strides;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    int64_t size = atLargeSizes(tensor.shape[axis]);
    if (size == 0)
      return false;
    if (size > 1)
      axes.emplace_back(atLargeSizes(strides[axis]), size);
  }
  std::ranges::sort(axes);
  for (auto faster = axes.begin(); faster != axes.end(); ++faster) {
    auto [stride, size] = *faster;
    if (stride == 0)
      return true;
    for (auto slower = faster + 1; slower != axes.end() && stride > 0; ++slower)
      if (slower->first % stride == 0 && slower->first / stride < size)
        return true;
  }
  return false;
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

} // namespace pumice
