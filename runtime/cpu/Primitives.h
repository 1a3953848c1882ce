#pragma once

#include "BodyEvaluator.h"
#include "pumice/cpu/Parallel.h"

namespace pumice::cpu {

/// A thread takes about so many points at a time.
inline constexpr int64_t kBlockPoints = int64_t{1} << 16;

/// One run of a kernel.
struct Invocation {
  const fb::CpuKernel &kernel;
  std::vector<BodyEvaluator> bodies;
  /// The result's axes, then the inner ones.
  Space space;
  AxisSet outerAxes;
  Result result;
  std::span<const Operand> operands;
  const Expressions &expressions;

  Space outerSpace() const { return along(space, outerAxes); }
  Strides outerStrides() const { return denseStrides(space, outerAxes); }

  /// Where the first point of a block lies in the result.
  int64_t positionOf(const Space &block) const;

  using BlockWork = std::function<void(const Space &, std::vector<BodyEvaluator> &, size_t worker)>;
  /// Shares the blocks among threads, each with its own bodies.
  void share(const Blocks &blocks, size_t workers, const BlockWork &work);
  /// Stores a body's value at each point of the result.
  void fill(size_t body, Result destination);

  /// A body's value at each point of the result. T is the C++ type of `type`.
  template <class T> std::vector<T> tabulate(size_t body, DType type) {
    std::vector<T> table(pointCount(outerSpace()));
    fill(body, {type, std::as_writable_bytes(std::span(table))});
    return table;
  }
  template <class T> void finish(const std::vector<T> &table, DType type) const {
    castLanes(type, table.data(), result.dtype, result.bytes.data(), std::ssize(table));
  }
};

void runMap(Invocation &invocation);
void runReduce(Invocation &invocation);
void runContraction(Invocation &invocation);
void runScan(Invocation &invocation);
void runSort(Invocation &invocation);
void runScatter(Invocation &invocation);

} // namespace pumice::cpu
