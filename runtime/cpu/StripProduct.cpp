// A lane sums its terms in order whatever the width of a vector, so the width changes no result.
#include "pumice/cpu/StripProduct.h"

#include <algorithm>
#include <cstring>

namespace pumice::cpu {
namespace {

/// So many rows of the right strip stay in the first cache.
constexpr size_t kDepthAtOnce = 128;
/// With two vectors in each, their sums take 12 of 16 registers.
constexpr int kRowsAtOnce = 6;

template <int Bytes, int Rows>
[[gnu::always_inline]] inline void addTile(StripRow *sums, MatrixView left,
                                           std::span<const StripRow> right) {
  using Vector [[gnu::vector_size(Bytes)]] = float;
  constexpr int width = Bytes / sizeof(float);
  for (int column = 0; column < kStripWidth; column += 2 * width) {
    Vector low[Rows] = {}, high[Rows] = {};
    for (int64_t k = 0; k < std::ssize(right); ++k) {
      const float *factors = left.first + k * left.columnStep;
      const StripRow &row = right[k];
      Vector first, second;
      std::memcpy(&first, &row[column], Bytes);
      std::memcpy(&second, &row[column + width], Bytes);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) {
        low[i] += first * factors[i * left.rowStep];
        high[i] += second * factors[i * left.rowStep];
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      Vector first, second;
      std::memcpy(&first, &sums[i][column], Bytes);
      std::memcpy(&second, &sums[i][column + width], Bytes);
      first += low[i];
      second += high[i];
      std::memcpy(&sums[i][column], &first, Bytes);
      std::memcpy(&sums[i][column + width], &second, Bytes);
    }
  }
}

template <int Bytes>
[[gnu::always_inline]] inline void addTiles(std::span<StripRow> sums, MatrixView left,
                                            std::span<const StripRow> right) {
  for (size_t depth = 0; depth < right.size(); depth += kDepthAtOnce) {
    auto part = right.subspan(depth, std::min(kDepthAtOnce, right.size() - depth));
    auto from = [&](int64_t row) {
      int64_t offset = row * left.rowStep + static_cast<int64_t>(depth) * left.columnStep;
      return MatrixView{left.first + offset, left.rowStep, left.columnStep};
    };
    int64_t row = 0;
    for (; row + kRowsAtOnce <= std::ssize(sums); row += kRowsAtOnce)
      addTile<Bytes, kRowsAtOnce>(&sums[row], from(row), part);
    for (; row + 2 <= std::ssize(sums); row += 2)
      addTile<Bytes, 2>(&sums[row], from(row), part);
    if (row < std::ssize(sums))
      addTile<Bytes, 1>(&sums[row], from(row), part);
  }
}

// GCC does not align the stack for wide vectors on Windows.
#if defined(__x86_64__) && !defined(_WIN32)
#define PUMICE_HAS_WIDE_VECTORS

[[gnu::target("avx512f")]] void addWithAvx512(std::span<StripRow> sums, MatrixView left,
                                              std::span<const StripRow> right) {
  addTiles<64>(sums, left, right);
}

[[gnu::target("avx2")]] void addWithAvx2(std::span<StripRow> sums, MatrixView left,
                                         std::span<const StripRow> right) {
  addTiles<32>(sums, left, right);
}
#endif

} // namespace

void addStripProduct(std::span<StripRow> sums, MatrixView left, std::span<const StripRow> right) {
#ifdef PUMICE_HAS_WIDE_VECTORS
  if (__builtin_cpu_supports("avx512f"))
    return addWithAvx512(sums, left, right);
  if (__builtin_cpu_supports("avx2"))
    return addWithAvx2(sums, left, right);
#endif
  addTiles<16>(sums, left, right);
}

void packStrip(std::span<StripRow> strip, MatrixView matrix, int64_t columns) {
  constexpr int64_t kRowsInACacheLine = 16;
  if (columns < kStripWidth)
    std::ranges::fill(strip, StripRow{});
  for (int64_t first = 0; first < std::ssize(strip); first += kRowsInACacheLine) {
    int64_t end = std::min(first + kRowsInACacheLine, std::ssize(strip));
    for (int64_t column = 0; column < std::min(columns, kStripWidth); ++column)
      for (int64_t row = first; row < end; ++row)
        strip[row][column] = matrix.first[row * matrix.rowStep + column * matrix.columnStep];
  }
}

} // namespace pumice::cpu
