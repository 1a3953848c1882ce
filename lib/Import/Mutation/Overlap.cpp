#include "Mutation/Overlap.h"

#include "Mutation/Layouts.h"
#include "Mutation/Schemas.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <map>

namespace pumice {
namespace {

/// A view's place in its storage, at large sizes.
struct Footprint {
  int64_t offset = 0;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

/// None if it is empty, or so large that sums of its offsets could overflow.
std::optional<Footprint> footprintOf(const ModelValue &view) {
  static constexpr int64_t kFarthest = int64_t{1} << 56;
  TracedLayout layout = layoutOf(view);
  Footprint footprint{.offset = atLargeSizes(layout.offset)};
  if (footprint.offset < 0 || footprint.offset > kFarthest)
    return std::nullopt;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    int64_t size = atLargeSizes(view.shape[axis]);
    int64_t stride = size == 1 ? 0 : atLargeSizes(layout.strides[axis]);
    if (size < 1 || stride < 0 || stride > kFarthest / size)
      return std::nullopt;
    footprint.sizes.push_back(size);
    footprint.strides.push_back(stride);
  }
  return footprint;
}

/// How many steps of one stride can be taken, backwards and forwards.
struct Steps {
  int64_t back = 0;
  int64_t forward = 0;
};
using StepsByStride = std::map<int64_t, Steps, std::greater<>>;

/// Whether some choice of steps covers `distance`. A search that runs out of `tries` says yes.
bool reaches(StepsByStride steps, int64_t distance, int64_t &tries) {
  if (steps.empty())
    return distance == 0;
  auto [stride, longest] = *steps.begin();
  steps.erase(stride);
  int64_t least = distance;
  int64_t most = distance;
  for (auto [shorter, rest] : steps) {
    least -= shorter * rest.forward;
    most += shorter * rest.back;
  }
  int64_t first = std::max(-longest.back, llvm::divideCeilSigned(least, stride));
  int64_t last = std::min(longest.forward, llvm::divideFloorSigned(most, stride));
  for (int64_t count = first; count <= last; ++count)
    if (--tries < 0 || reaches(steps, distance - count * stride, tries))
      return true;
  return false;
}

bool shareAnElement(const Footprint &a, const Footprint &b) {
  StepsByStride steps;
  for (size_t axis = 0; axis < a.sizes.size(); ++axis)
    if (a.strides[axis] != 0)
      steps[a.strides[axis]].forward += a.sizes[axis] - 1;
  for (size_t axis = 0; axis < b.sizes.size(); ++axis)
    if (b.strides[axis] != 0)
      steps[b.strides[axis]].back += b.sizes[axis] - 1;
  int64_t tries = 100'000;
  return reaches(steps, b.offset - a.offset, tries);
}

/// Whether at some position the broadcast operand lies before the target.
bool readsBehind(const Footprint &target, const Footprint &operand) {
  int64_t lead = operand.offset - target.offset;
  for (size_t fromEnd = 1; fromEnd <= target.sizes.size(); ++fromEnd) {
    size_t axis = target.sizes.size() - fromEnd;
    bool isShared = fromEnd <= operand.sizes.size() &&
                    operand.sizes[operand.sizes.size() - fromEnd] == target.sizes[axis];
    int64_t stride = isShared ? operand.strides[operand.sizes.size() - fromEnd] : 0;
    lead += std::min<int64_t>(stride - target.strides[axis], 0) * (target.sizes[axis] - 1);
  }
  return lead < 0;
}

/// A position that an integer input or the data gives has no large value that surely fits.
bool followsFromShape(Expr offset, const ModelValue &owner) {
  return std::ranges::all_of(symbolsOf(offset), [&](Expr symbol) {
    return std::ranges::any_of(
        owner.shape, [&](Expr size) { return std::ranges::count(symbolsOf(size), symbol) != 0; });
  });
}

} // namespace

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

bool writesToOverlappingCopy(const Model &model, const ModelNode &node) {
  std::string_view name = atenName(node.op);
  if (name != "copy" && name != "slice_scatter" && name != "select_scatter" &&
      name != "diagonal_scatter")
    return false;
  const auto *self = node.arguments.empty() ? nullptr : node.arguments[0].value.as<ValueRef>();
  if (!self || model[*self].kind != PortKind::Tensor)
    return false;
  const ModelValue &operand = model[*self];
  std::vector<Expr> strides = layoutOf(operand).strides;
  for (size_t axis = 0; axis < strides.size(); ++axis)
    if (strides[axis] == Expr(0) && atLargeSizes(operand.shape[axis]) > 1)
      return false;
  return overlapsItself(operand);
}

bool overwritesOperand(const ModelValue &owner, const ModelValue &target, const ModelValue &operand,
                       bool isElementwise) {
  if (target.dtype != operand.dtype ||
      !followsFromShape(layoutOf(operand).offset - layoutOf(target).offset, owner))
    return false;
  std::optional<Footprint> written = footprintOf(target);
  std::optional<Footprint> read = footprintOf(operand);
  return written && read && (!isElementwise || readsBehind(*written, *read)) &&
         shareAnElement(*written, *read);
}

} // namespace pumice
