#pragma once

#include "BodyEvaluator.h"

namespace pumice::cpu {

/// One run of a kernel.
struct Invocation {
  const fb::CpuKernel &kernel;
  std::vector<BodyEvaluator> bodies;
  /// The result's axes, then the inner ones.
  Space space;
  AxisSet outerAxes;
  Result result;

  Space outerSpace() const { return along(space, outerAxes); }
  Strides outerStrides() const { return denseStrides(space, outerAxes); }

  /// A body's value at each point of the result. T is the C++ type of `type`.
  template <class T> std::vector<T> tabulate(size_t body, DType type) {
    std::vector<T> table(pointCount(outerSpace()));
    bodies[body].fill(outerSpace(), outerStrides(),
                      {type, std::as_writable_bytes(std::span(table))});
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
