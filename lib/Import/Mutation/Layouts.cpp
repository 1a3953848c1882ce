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

} // namespace pumice
