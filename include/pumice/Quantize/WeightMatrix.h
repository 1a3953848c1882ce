#pragma once

#include "pumice/IR/Graph.h"
#include "pumice/cpu/StripProduct.h"

namespace pumice {

using cpu::kStripWidth;
using cpu::StripRow;

/// A float weight, read where it lies as rows that run along one of its axes. A strip holds
/// kStripWidth of those rows side by side, so work on one row is vectorised across its neighbours.
class WeightMatrix {
public:
  WeightMatrix(const Value &weight, size_t axis);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t size() const { return rows_ * columns_; }
  int64_t stripCount() const { return (rows_ + kStripWidth - 1) / kStripWidth; }

  /// Has a StripRow for each column. Lanes past the last row repeat it.
  using StripWork = std::function<void(int64_t firstRow, std::span<const StripRow> strip)>;
  /// Shares the strips among the cores, and then lets the system drop the pages that they lie in.
  void forEachStrip(const StripWork &work) const;

  using Storage = std::unique_ptr<std::byte[]>;
  /// Memory that is laid out as the weight's is. `fill` gives its elements, a row at a time.
  Storage storageWith(const std::function<void(int64_t row, std::span<float>)> &fill) const;

private:
  /// In elements.
  int64_t offsetOf(int64_t row) const;
  void readRow(int64_t row, std::span<float> elements) const;

  DType dtype_;
  TensorData data_;
  /// Of the other axes.
  std::vector<int64_t> sizes_;
  std::vector<int64_t> strides_;
  int64_t rows_ = 1;
  int64_t columns_;
  int64_t columnStride_;
};

} // namespace pumice
