#include "Primitives.h"

#include <algorithm>
#include <limits>

namespace pumice::cpu {
namespace {

/// Far more than could ever be evaluated, and small enough that no position overflows.
constexpr int64_t kMaxPoints = int64_t{1} << 56;

std::optional<Space> spaceOf(const fb::CpuKernel &kernel, const Expressions &expressions) {
  Space space;
  for (const auto *extents : {kernel.shape(), kernel.inner()}) {
    for (uint32_t extent : *extents) {
      int64_t size = expressions.valueOf(extent).value_or(-1);
      if (size < 0)
        return std::nullopt;
      space.push_back({0, size});
    }
  }
  return space;
}

bool limitToRows(const fb::CpuKernel &kernel, Space &space, Rows rows) {
  if (kernel.primitive() != fb::CpuPrimitive::Map || space.empty() || rows.begin < 0 ||
      rows.begin > rows.end || rows.end > space[0].size)
    return false;
  space[0] = {rows.begin, rows.end - rows.begin};
  return true;
}

/// Whether the points can be counted. Empty axes are left out, as parts of the space may lack them.
bool isCountable(const Space &space) {
  int64_t count = 1;
  return std::ranges::all_of(space, [&](AxisRange range) {
    return !__builtin_mul_overflow(count, std::max<int64_t>(range.size, 1), &count) &&
           count <= kMaxPoints;
  });
}

bool canRun(const Invocation &invocation) {
  const fb::CpuKernel &kernel = invocation.kernel;
  // A scatter never visits its outer and inner axes together.
  bool countable = kernel.primitive() == fb::CpuPrimitive::Scatter
                       ? isCountable(invocation.outerSpace()) &&
                             isCountable(along(invocation.space, ~invocation.outerAxes))
                       : isCountable(invocation.space);
  if (!countable || (kernel.primitive() == fb::CpuPrimitive::Sort &&
                     invocation.space[kernel.axis()].size > std::numeric_limits<int32_t>::max()))
    return false;
  return pointCount(invocation.outerSpace()) * sizeOf(invocation.result.dtype) ==
         std::ssize(invocation.result.bytes);
}

/// Updates are still checked where there is nothing to scatter into.
bool hasWork(const Invocation &invocation) {
  return !invocation.result.bytes.empty() ||
         invocation.kernel.primitive() == fb::CpuPrimitive::Scatter;
}

} // namespace

Outcome run(const fb::CpuKernel &kernel, std::span<const Operand> operands, Result result,
            const Expressions &expressions, std::optional<Rows> rows) {
  std::optional<Space> space = spaceOf(kernel, expressions);
  if (!space || (rows && !limitToRows(kernel, *space, *rows)))
    return {Outcome::BadShape};
  size_t rank = kernel.shape()->size();
  AxisSet outerAxes = rank == kMaxAxes ? kAllAxes : (AxisSet{1} << rank) - 1;
  Invocation invocation{kernel, {}, std::move(*space), outerAxes, result, operands, expressions};
  if (!canRun(invocation))
    return {Outcome::BadShape};
  if (!hasWork(invocation))
    return {};

  for (const fb::CpuBody *body : *kernel.bodies())
    invocation.bodies.emplace_back(*body, operands, expressions);
  constexpr std::array kPrimitives = {runMap,  runReduce, runContraction,
                                      runScan, runSort,   runScatter};
  try {
    kPrimitives[static_cast<size_t>(kernel.primitive())](invocation);
  } catch (const FailedCheck &check) {
    return {Outcome::CheckFailed, check.failure};
  }
  return {};
}

} // namespace pumice::cpu
