#include "Fit.h"

#include "Layout.h"
#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Support/Text.h"
#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::fusion {
namespace {

/// Push constants other than the operands' displacements: the ranges of positions, and the numbers
/// of a message, a round and a workgroup.
constexpr int64_t kRangeWords = 6;
constexpr int64_t kOtherWords = 3;

void listOperands(Context &context, PlacedKernel &placed) {
  placed.operands.clear();
  auto operandFor = [&](ValueId tensor) -> Operand & {
    auto found = std::ranges::find(placed.operands, tensor, &Operand::tensor);
    return found != placed.operands.end() ? *found : placed.operands.emplace_back(tensor);
  };
  const Kernel &kernel = placed.kernel;
  bool checks = !placed.overflowMessage.empty();
  forEachPart(placed.scalars(), [&](Scalar part) {
    checks = checks || part.op() == ScalarOp::Check;
    if (part.op() == ScalarOp::Load)
      operandFor(part->tensor).reads = true;
  });
  for (const Store &store : kernel.stores)
    operandFor(store.tensor).writes = true;
  if (kernel.kind == KernelKind::Scatter) {
    Operand &result = operandFor(kernel.members[0]);
    result.reads = result.writes = true;
  }
  if (checks)
    operandFor(context.status).writes = true;
}

/// A weight is packed once all kernels are known, so until then any axis may be the padded one.
int64_t mostBytesOfWeight(const Context &context, ValueId id) {
  const Shape &shape = context.graph[id].shape;
  int64_t elements = product(shape).constant().value_or(0), padded = std::max(elements, kLanes);
  for (Expr size : shape)
    if (int64_t count = size.constant().value_or(0); count > 1)
      padded = std::max(padded, elements / count * ((count + kLanes - 1) / kLanes * kLanes));
  return (padded * byteSize(context.elementOf(id)) + kAlignment - 1) / kAlignment * kAlignment;
}

void orderLargeWeights(Context &context, const PlacedKernel &placed) {
  for (Scalar load : loadsOf(placed.scalars()))
    if (context.constant[load->tensor] && !context.orders.contains(load->tensor) &&
        mostBytesOfWeight(context, load->tensor) > context.target.maxStorageBufferRange)
      context.orders[load->tensor] =
          orderFollowing(load->index, context.graph[load->tensor].shape, loopOrder(placed.kernel));
}

BindingGroups::Member memberFor(const Context &context, ValueId id) {
  id = context.memoryOf(id);
  if (!context.orders.contains(id))
    return {id, Home::Weights, mostBytesOfWeight(context, id)};
  Storage storage = context.storageOf(id);
  if (isSharedState(context.graph[id]))
    return {id, storage.home, std::nullopt};
  int64_t planned = storage.home == Home::Scratch ? context.target.plannedMemoryLimit / 4
                                                  : kLargestPlannedTransfer;
  int64_t bytes = bytesAtBound(storage);
  return {id, storage.home,
          storage.bytes.constant() || bytes <= planned ? std::optional(bytes) : std::nullopt};
}

bool canBeWindowed(const Context &context, const Storage &storage) {
  int64_t bytes = upperBound(storage.bytes).value_or(INT64_MAX);
  return bytes <= context.target.largestBuffer() &&
         bytes / byteSize(storage.element) <= kMostPositions;
}

/// Sorts the tensors past the range of a binding into those to cut and those to guard.
std::optional<Misfit> findLarge(const Context &context, const PlacedKernel &placed,
                                LargeBounds bounds, std::map<ValueId, Storage> &large,
                                std::vector<ValueId> &guarded) {
  int64_t range = context.target.maxStorageBufferRange;
  for (const Operand &operand : placed.operands) {
    if (!context.orders.contains(operand.tensor) || context.guarded.contains(operand.tensor))
      continue;
    Storage storage = context.storageOf(operand.tensor);
    if (storage.bytes.range().upper > range &&
        upperBound(storage.bytes).value_or(INT64_MAX) > range)
      large.emplace(operand.tensor, std::move(storage));
  }
  const Kernel &kernel = placed.kernel;
  bool cuts =
      std::ranges::all_of(large, [&](auto &entry) { return canBeWindowed(context, entry.second); });
  for (const LoopGroup *group : {&kernel.batch, &kernel.rows, &kernel.columns})
    cuts =
        cuts && (large.empty() || upperBound(group->count()).value_or(INT64_MAX) <= kMostPositions);
  if (cuts && bounds == LargeBounds::CutWindows)
    return std::nullopt;
  // The bound says little about real calls, so they are checked instead.
  for (const auto &[tensor, storage] : large) {
    if (storage.bytes.range().lower <= range)
      guarded.push_back(tensor);
    else if (!cuts)
      return Misfit{Misfit::Kind::Hopeless,
                    concat("'", context.graph[tensor].name,
                           "' exceeds the target's maxStorageBufferRange of ", range,
                           " bytes, and windows need every tensor to be bounded by its "
                           "maxMemoryAllocationSize of ",
                           context.target.largestBuffer(), " and by 2^31 elements")};
  }
  for (ValueId tensor : guarded)
    large.erase(tensor);
  return std::nullopt;
}

} // namespace

std::optional<Misfit> fit(Context &context, PlacedKernel &placed, LargeBounds bounds,
                          int64_t earlierLaunches) {
  const Target &target = context.target;
  const Kernel &kernel = placed.kernel;
  watchHalves(context, placed);
  listOperands(context, placed);
  orderLargeWeights(context, placed);
  placed.launches = {{.positions = {Span{0, kernel.batch.count()}, Span{0, kernel.rows.count()},
                                    Span{0, kernel.columns.count()}},
                      .windows = std::vector<Span>(placed.operands.size())}};

  std::map<ValueId, Storage> large;
  std::vector<ValueId> guarded;
  if (std::optional<Misfit> misfit = findLarge(context, placed, bounds, large, guarded))
    return misfit;
  // A product in windows has no form for few rows, so it cannot stand in for other kernels.
  if (placed.fewRows && !large.empty())
    return Misfit{Misfit::Kind::Hopeless, "it runs in windows"};
  if (!large.empty())
    if (std::optional<Misfit> misfit = cutWindows(context, placed, large, earlierLaunches))
      return misfit;

  int64_t bindings = target.storageBuffersBeside(0);
  int64_t words = std::max<int64_t>(std::ssize(placed.operands) - bindings, 0) + kOtherWords +
                  (large.empty() ? 0 : std::ssize(large) + kRangeWords);
  if (words * 4 > target.maxPushConstantsSize)
    return Misfit{Misfit::Kind::Bindings,
                  concat("it needs more than the target's ", target.maxPushConstantsSize,
                         " bytes of push constants")};
  if (std::ssize(placed.operands) > bindings) {
    std::vector<BindingGroups::Member> members;
    for (const Operand &operand : placed.operands)
      members.push_back(memberFor(context, operand.tensor));
    if (!context.groups.fit(
            members, bindings,
            std::min({target.maxStorageBufferRange, target.largestBuffer(), int64_t{1} << 30})))
      return Misfit{Misfit::Kind::Bindings, concat("it needs more than the target's ", bindings,
                                                   " storage buffers in one kernel")};
  }
  context.guarded.insert(guarded.begin(), guarded.end());
  return std::nullopt;
}

} // namespace pumice::fusion
