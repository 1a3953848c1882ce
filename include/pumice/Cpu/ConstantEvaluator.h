#pragma once

#include "pumice/IR/Graph.h"

#include <mutex>
#include <unordered_map>

namespace pumice {

using ByteSink = std::function<void(std::span<const std::byte>)>;

/// Lets the system take back the pages of a mapped file, which it reads again if they are needed.
void dropPages(const TensorData &data);

/// Of a value whose shape is constant.
int64_t constantByteSize(const Value &value);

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
  /// Passes the same elements to `consume` in order, a range of the first axis at a time, and then
  /// lets the system drop the mapped pages that it read.
  void stream(ValueId id, const ByteSink &consume);

private:
  class Kernel;
  using Bytes = std::shared_ptr<const std::vector<std::byte>>;

  Value withMapsInlined(ValueId id);
  std::optional<Scalar> inlinableBody(ValueId id);
  /// A value that a kernel loads and cannot inline.
  Bytes stored(ValueId id);
  void forgetIfLarge();

  const Graph &graph_;
  std::recursive_mutex mutex_;
  std::unordered_map<ValueId, std::optional<Scalar>> inlinableBodies_;
  std::unordered_map<ValueId, Bytes> stored_;
  size_t storedBytes_ = 0;
};

} // namespace pumice
