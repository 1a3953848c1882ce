// The inner loop of matrix products. It gives the same bits on every processor.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace pumice::cpu {

inline constexpr int64_t kStripWidth = 32;

/// One row of a strip, which is a matrix of that many columns.
struct alignas(64) StripRow : std::array<float, kStripWidth> {};

struct MatrixView {
  const float *first;
  int64_t rowStep;
  int64_t columnStep;
};

/// sums += left × right. `left` has a row for each of `sums`, and a column for each row of `right`.
void addStripProduct(std::span<StripRow> sums, MatrixView left, std::span<const StripRow> right);

/// Fills `strip` from the first `columns` of `matrix`, and with zeros beside those.
void packStrip(std::span<StripRow> strip, MatrixView matrix, int64_t columns);

} // namespace pumice::cpu
