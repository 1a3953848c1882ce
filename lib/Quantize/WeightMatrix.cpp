#include "pumice/Quantize/WeightMatrix.h"

#include "pumice/Cpu/ConstantEvaluator.h"
#include "pumice/Cpu/KernelEncoder.h"
#include "pumice/cpu/Executor.h"
#include "pumice/cpu/Parallel.h"

#include <algorithm>
#include <cstring>

namespace pumice {

WeightMatrix::WeightMatrix(const Value &weight, size_t axis)
    : dtype_(weight.dtype), data_(*weight.data()), columns_(weight.shape[axis].constant().value()),
      columnStride_(data_.strides[axis]) {
  for (size_t other = 0; other < weight.rank(); ++other) {
    if (other != axis) {
      rows_ *= sizes_.emplace_back(weight.shape[other].constant().value());
      strides_.push_back(data_.strides[other]);
    }
  }
}

int64_t WeightMatrix::offsetOf(int64_t row) const {
  int64_t offset = 0;
  for (size_t axis = sizes_.size(); axis-- > 0; row /= sizes_[axis])
    offset += row % sizes_[axis] * strides_[axis];
  return offset;
}

void WeightMatrix::readRow(int64_t row, std::span<float> elements) const {
  int64_t width = byteSize(dtype_);
  std::span<const std::byte> stored = data_.bytes.subspan(offsetOf(row) * width);
  std::vector<std::byte> gathered(columnStride_ == 1 ? 0 : columns_ * width);
  for (int64_t column = 0; column < columns_ && !gathered.empty(); ++column)
    std::memcpy(&gathered[column * width], &stored[column * columnStride_ * width], width);
  cpu::convert({encoded(dtype_), gathered.empty() ? stored.first(columns_ * width) : gathered},
               {fb::DType::F32, std::as_writable_bytes(elements)});
}

void WeightMatrix::forEachStrip(const StripWork &work) const {
  constexpr double kOperationsPerWeight = 8;
  struct Scratch {
    std::vector<float> rows;
    std::vector<StripRow> strip;
  };
  std::vector<Scratch> scratch(cpu::workersFor(kOperationsPerWeight * static_cast<double>(size())));
  cpu::forEachTask(stripCount(), scratch.size(), [&](int64_t number, size_t worker) {
    auto &[rows, strip] = scratch[worker];
    rows.resize(kStripWidth * columns_);
    strip.resize(columns_);
    for (int64_t lane = 0; lane < kStripWidth; ++lane)
      readRow(std::min(number * kStripWidth + lane, rows_ - 1),
              std::span(rows).subspan(lane * columns_, columns_));
    cpu::packStrip(strip, {rows.data(), 1, columns_}, kStripWidth);
    work(number * kStripWidth, strip);
  });
  dropPages(data_);
}

WeightMatrix::Storage
WeightMatrix::storageWith(const std::function<void(int64_t row, std::span<float>)> &fill) const {
  int64_t width = byteSize(dtype_);
  // The threads are the first to touch its pages.
  Storage storage = std::make_unique_for_overwrite<std::byte[]>(
      (offsetOf(rows_ - 1) + (columns_ - 1) * columnStride_ + 1) * width);
  // Rows of an expanded weight share their places.
  bool overlaps = std::ranges::count(strides_, 0) != 0;
  size_t workers = overlaps ? 1 : cpu::workersFor(static_cast<double>(size()));
  cpu::forEachTask(stripCount(), workers, [&](int64_t number, size_t) {
    std::vector<float> elements(columns_);
    std::vector<std::byte> stored(columns_ * width);
    for (int64_t row = number * kStripWidth; row < std::min((number + 1) * kStripWidth, rows_);
         ++row) {
      fill(row, elements);
      cpu::convert({fb::DType::F32, std::as_bytes(std::span(elements))}, {encoded(dtype_), stored});
      std::byte *first = &storage[offsetOf(row) * width];
      int64_t run = columnStride_ == 1 ? columns_ : 1;
      for (int64_t column = 0; column < columns_; column += run)
        std::memcpy(first + column * columnStride_ * width, &stored[column * width], run * width);
    }
  });
  return storage;
}

} // namespace pumice
