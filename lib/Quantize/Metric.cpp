#include "pumice/Quantize/Metric.h"

#include "pumice/cpu/Parallel.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pumice {
namespace {

/// Errors are made up for within so many columns, so that time and memory follow the weight's size.
constexpr int64_t kWidestBlock = 2048;
/// Each cost is raised by this share of the median, for channels that the calls left quiet.
constexpr double kDamping = 0.02;
constexpr double kDampingOfOneSample = 4;
constexpr double kDampingOfTables = 0.3;
/// Correlations are scaled by 1 / (1 + this + the next × columns / samples).
constexpr double kShrinkage = 0.25;
constexpr double kShrinkageWhenSquare = 0.15;

int64_t stripsFor(int64_t columns) { return (columns + kStripWidth - 1) / kStripWidth; }

/// Replaces the lower triangle of a positive definite matrix by its Cholesky factor.
void factorInPlace(std::span<float> matrix, int64_t size) {
  // Rounding must not leave a pivot at zero.
  constexpr float kSmallestPivot = 1e-3F;
  std::vector<StripRow> done, sums;
  for (int64_t first = 0; first < size; first += kStripWidth) {
    int64_t width = std::min(kStripWidth, size - first);
    const float *rows = &matrix[first * size];
    done.resize(first);
    sums.assign(size - first, {});
    cpu::packStrip(done, {rows, 1, size}, width);
    cpu::addStripProduct(sums, {rows, size, 1}, done);
    for (int64_t row = first; row < size; ++row) {
      float *own = &matrix[row * size + first];
      for (int64_t column = 0; column < std::min(width, row - first + 1); ++column) {
        const float *pivots = &matrix[(first + column) * size + first];
        float rest =
            own[column] - std::inner_product(own, own + column, pivots, sums[row - first][column]);
        own[column] = row == first + column
                          ? std::sqrt(std::max(rest, own[column] * kSmallestPivot))
                          : rest / pivots[column];
      }
    }
  }
}

/// The costliest groups first, and within each the costliest columns, so that many are left to make
/// up for those.
std::vector<int64_t> orderOfRounding(int64_t first, int64_t size, int64_t groupSize,
                                     std::span<const float> costs) {
  std::vector<float> groupCosts((size + groupSize - 1) / groupSize);
  for (int64_t column = 0; column < size; ++column)
    groupCosts[column / groupSize] += costs[first + column];
  std::vector<int64_t> columns(size);
  std::iota(columns.begin(), columns.end(), first);
  std::ranges::stable_sort(columns, {}, [&](int64_t column) {
    int64_t group = (column - first) / groupSize;
    return std::tuple(-groupCosts[group], group, -costs[column]);
  });
  return columns;
}

} // namespace

Moments::Moments(int64_t columns, int64_t groupSize, bool keepsCovariance)
    : groupSize_(groupSize), squares_(columns) {
  int64_t count = (columns + kWidestBlock - 1) / kWidestBlock;
  int64_t width = ((columns + count - 1) / count + groupSize - 1) / groupSize * groupSize;
  for (int64_t first = 0; keepsCovariance && first < columns; first += width) {
    Block &block = blocks_.emplace_back(first, std::min(width, columns - first));
    for (int64_t column = 0; column < block.size; column += kStripWidth)
      block.strips.emplace_back(block.size - column);
  }
}

void Moments::Block::add(std::span<const float> rows, int64_t pitch) {
  int64_t count = std::ssize(rows) / pitch;
  std::vector<StripRow> packed(stripsFor(size) * count);
  auto stripAt = [&](int64_t strip) { return std::span(packed).subspan(strip * count, count); };
  for (int64_t strip = 0; strip < stripsFor(size); ++strip)
    cpu::packStrip(stripAt(strip), {&rows[first + strip * kStripWidth], pitch, 1},
                   size - strip * kStripWidth);
  size_t workers = cpu::workersFor(static_cast<double>(count * size * stripsFor(size)) / 2);
  cpu::forEachTask(stripsFor(size), workers, [&](int64_t strip, size_t) {
    std::span<StripRow> sums = strips[strip];
    for (int64_t other = strip; !sums.empty(); ++other) {
      size_t width = std::min<size_t>(kStripWidth, sums.size());
      cpu::addStripProduct(sums.first(width), {stripAt(other)[0].data(), 1, kStripWidth},
                           stripAt(strip));
      sums = sums.subspan(width);
    }
  });
}

float Moments::Block::operator()(int64_t a, int64_t b) const {
  int64_t low = std::min(a, b) - first, high = std::max(a, b) - first;
  return strips[low / kStripWidth][high - low / kStripWidth * kStripWidth][low % kStripWidth];
}

void Moments::add(std::span<const float> rows) {
  // Sums of the squares of anything larger would leave the range of floats.
  constexpr float kLargest = 1e15F;
  constexpr size_t kRowsAtOnce = 512;
  size_t columns = squares_.size();
  std::vector<float> kept;
  for (size_t first = 0; first < rows.size(); first += columns) {
    std::span<const float> row = rows.subspan(first, columns);
    if (std::ranges::all_of(row, [](float x) { return std::abs(x) < kLargest; })) {
      ++samples_;
      for (size_t column = 0; column < columns; ++column)
        squares_[column] += double{row[column]} * row[column];
      if (!blocks_.empty())
        kept.insert(kept.end(), row.begin(), row.end());
    }
    if (kept.size() == kRowsAtOnce * columns || (!kept.empty() && first + columns == rows.size())) {
      for (Block &block : blocks_)
        block.add(kept, static_cast<int64_t>(columns));
      kept.clear();
    }
  }
}

Feedback Moments::factor(const Block &block, std::span<const float> costs, double scale) const {
  int64_t size = block.size;
  Feedback feedback{orderOfRounding(block.first, size, groupSize_, costs)};
  scale /= 1 + kShrinkage +
           kShrinkageWhenSquare * static_cast<double>(size) / static_cast<double>(samples_);
  // With the columns reversed, the upper factor is an ordinary lower one.
  std::vector<int64_t> reversed(feedback.columns.rbegin(), feedback.columns.rend());
  std::vector<float> lower(size * size);
  for (int64_t row = 0; row < size; ++row) {
    for (int64_t column = 0; column < row; ++column)
      lower[row * size + column] =
          static_cast<float>(block(reversed[row], reversed[column]) * scale);
    lower[row * size + row] = costs[reversed[row]];
  }
  factorInPlace(lower, size);

  feedback.shares.resize(size * size);
  for (int64_t later = 0; later < size; ++later) {
    int64_t place = size - 1 - later;
    float pivot = lower[place * size + place];
    feedback.costs.push_back(pivot * pivot);
    for (int64_t earlier = 0; earlier < later; ++earlier)
      feedback.shares[later * size + earlier] = lower[(size - 1 - earlier) * size + place] / pivot;
  }
  return feedback;
}

Metric Moments::finish(bool isLookedUp) {
  // Keeps the ratios of the costs within what sums of floats can tell apart.
  constexpr double kLeastShareOfMean = 1e-3;
  std::vector<Block> blocks = std::move(blocks_);
  std::vector<double> sorted = squares_;
  std::ranges::sort(sorted);
  double mean =
      std::accumulate(sorted.begin(), sorted.end(), 0.0) / static_cast<double>(sorted.size());
  if (mean < 1e-30)
    return {};
  double typical = std::max(sorted[sorted.size() / 2], mean * kLeastShareOfMean);
  double damping = kDamping + kDampingOfOneSample / static_cast<double>(samples_) +
                   (isLookedUp ? kDampingOfTables : 0);
  Metric metric;
  for (double square : squares_)
    metric.costs.push_back(static_cast<float>(square / typical + damping));
  for (const Block &block : blocks)
    metric.feedback.push_back(factor(block, metric.costs, 1 / typical));
  return metric;
}

} // namespace pumice
