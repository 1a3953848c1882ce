#pragma once

#include "pumice/IR/Graph.h"

#include <map>
#include <mutex>

namespace pumice {

/// Computes values that depend on weights and constant sizes alone; they need not be live. Maps
/// that they load are inlined, so a chain of views and conversions is one pass over the weight. It
/// is fastest when each part of an index has an axis of its own, with no division.
/// Threads may share one. A failed check is thrown as ErrorKind::BadInput.
class ConstantEvaluator {
public:
  /// The graph must outlive this. It may grow, but not during a call.
  explicit ConstantEvaluator(const Graph &graph) : graph_(graph) {}

  /// The dense, row-major elements.
  std::vector<std::byte> evaluate(ValueId id);
  /// Writes those whose first index is in [begin, end). A value of rank 0 has one row.
  void evaluateRows(ValueId id, int64_t begin, int64_t end, std::span<std::byte> out);
  /// Passes all elements to `consume` in order, a few megabytes at a time, and then lets the
  /// system drop the mapped pages that it read.
  void stream(ValueId id, const std::function<void(std::span<const std::byte>)> &consume);

private:
  struct Prepared;
  std::shared_ptr<const Prepared> prepare(ValueId id);

  const Graph &graph_;
  std::recursive_mutex mutex_;
};

} // namespace pumice
