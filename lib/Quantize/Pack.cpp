#include "pumice/Quantize/Pack.h"

#include "Lines.h"

#include <algorithm>
#include <bit>

namespace pumice {
namespace {

/// Where a weight's bits lie in its row of a plane.
struct Field {
  int64_t byte;
  int shift;

  Field(const Plane &plane, int64_t column) {
    int64_t quad = column / Plane::kLanes * plane.bits;
    byte = quad / 8 * Plane::kLanes + column % Plane::kLanes;
    shift = static_cast<int>(quad % 8);
  }
};

float widened(uint16_t bfloat) { return std::bit_cast<float>(uint32_t{bfloat} << 16); }

struct Costs {
  double errors = 0;
  double weights = 0;
};

/// Rounds the rows of one strip.
class StripPacker {
public:
  StripPacker(PackedWeight &packed, int64_t firstRow, int64_t rows,
              std::span<const StripRow> weights)
      : packed_(packed), firstRow_(firstRow), rows_(rows), weights_(weights),
        levels_(weights.size()) {}

  void roundToNearest(std::span<const float> costs) {
    for (int64_t first = 0; first < std::ssize(weights_); first += packed_.groupSize) {
      int64_t size = sizeOfGroupAt(first);
      Lines lines = fit(first, weights_.subspan(first, size), costs.subspan(first, size));
      for (int64_t column = first; column < first + size; ++column)
        round(column, weights_[column], lines, costs[column]);
    }
  }

  /// Rounds each weight plus its share of the errors so far.
  void roundWith(const Feedback &feedback) {
    int64_t count = std::ssize(feedback.columns);
    std::vector<StripRow> errors(count), carried, moves, targets;
    // Adds to `sums` what the columns from `column` on take of the errors from `from` on.
    auto carry = [&](std::span<StripRow> sums, int64_t column, int64_t from,
                     std::span<const StripRow> taken) {
      cpu::addStripProduct(sums, {&feedback.shares[column * count + from], count, 1}, taken);
    };
    for (int64_t first = 0, size = 0; first < count; first += size) {
      std::span<const int64_t> columns = std::span(feedback.columns).subspan(first);
      size = sizeOfGroupAt(columns[0]);
      carried.assign(size, {});
      carry(carried, first, 0, std::span(errors).first(first));

      // The line is fitted to where the group's weights would best lie if they needed no rounding.
      moves = carried;
      targets.resize(size);
      for (int64_t i = 0; i < size; ++i) {
        carry({&moves[i], 1}, first + i, first, std::span(errors).subspan(first, i));
        targets[i] = sum(weights_[columns[i]], moves[i], 1);
        errors[first + i] = sum({}, moves[i], -1);
      }
      Lines lines = fit(columns[0], targets, std::span(feedback.costs).subspan(first, size));

      for (int64_t i = 0; i < size; ++i) {
        carry({&carried[i], 1}, first + i, first, std::span(errors).subspan(first, i));
        const StripRow &weights = weights_[columns[i]];
        errors[first + i] = sum(
            weights,
            round(columns[i], sum(weights, carried[i], 1), lines, feedback.costs[first + i]), -1);
      }
    }
  }

  Costs finish(std::span<const float> costs) {
    for (Plane &plane : packed_.planes)
      store(plane);
    StripRow weights{};
    for (size_t column = 0; column < weights_.size(); ++column)
      for (int64_t lane = 0; lane < kStripWidth; ++lane)
        weights[lane] += costs[column] * weights_[column][lane] * weights_[column][lane];
    Costs total;
    for (int64_t lane = 0; lane < rows_; ++lane)
      total = {total.errors + errorCosts_[lane], total.weights + weights[lane]};
    return total;
  }

private:
  static StripRow sum(StripRow a, const StripRow &b, float factor) {
    for (int64_t lane = 0; lane < kStripWidth; ++lane)
      a[lane] += factor * b[lane];
    return a;
  }

  int64_t sizeOfGroupAt(int64_t column) const {
    int64_t first = column / packed_.groupSize * packed_.groupSize;
    return std::min(packed_.groupSize, std::ssize(weights_) - first);
  }

  Lines fit(int64_t column, std::span<const StripRow> targets, std::span<const float> costs) {
    Lines lines = fitLines(targets, costs, packed_.bits);
    for (int64_t lane = 0; lane < rows_; ++lane) {
      int64_t group = (firstRow_ + lane) * packed_.groupsInRow + column / packed_.groupSize;
      packed_.scales[group] = std::bit_cast<uint32_t>(lines.scales[lane]) >> 16;
      if (!packed_.offsets.empty())
        packed_.offsets[group] = std::bit_cast<uint32_t>(lines.offsets[lane]) >> 16;
    }
    return lines;
  }

  /// Gives the weights that the levels stand for.
  StripRow round(int64_t column, const StripRow &targets, const Lines &lines, float cost) {
    StripRow levels = lines.nearestLevels(targets), decoded;
    for (int64_t lane = 0; lane < kStripWidth; ++lane) {
      levels_[column][lane] = static_cast<uint8_t>(static_cast<int32_t>(levels[lane]));
      decoded[lane] = levels[lane] * lines.scales[lane] + lines.offsets[lane];
      errorCosts_[lane] += cost * (targets[lane] - decoded[lane]) * (targets[lane] - decoded[lane]);
    }
    return decoded;
  }

  void store(Plane &plane) const {
    std::vector<Bytes> joined(plane.bytesInRow);
    int mask = (1 << plane.bits) - 1, place = plane.place;
    for (int64_t column = 0; column < std::ssize(levels_); ++column) {
      Field field(plane, column);
      Bytes bytes = joined[field.byte], levels = levels_[column];
      for (int64_t lane = 0; lane < kStripWidth; ++lane)
        bytes[lane] |= ((levels[lane] >> place) & mask) << field.shift;
      joined[field.byte] = bytes;
    }
    for (int64_t lane = 0; lane < rows_; ++lane)
      std::ranges::transform(joined, &plane.bytes[(firstRow_ + lane) * plane.bytesInRow],
                             [lane](const Bytes &bytes) { return bytes[lane]; });
  }

  using Bytes = std::array<uint8_t, kStripWidth>;

  PackedWeight &packed_;
  int64_t firstRow_;
  int64_t rows_;
  std::span<const StripRow> weights_;
  std::vector<Bytes> levels_;
  StripRow errorCosts_{};
};

PackedWeight emptyFor(const WeightMatrix &matrix, int bits, int64_t groupSize) {
  PackedWeight packed{bits, groupSize, (matrix.columns() + groupSize - 1) / groupSize};
  packed.planes.push_back({bits == 8 ? 8 : 4, 0});
  if (bits % 4 != 0)
    packed.planes.push_back({bits - 4, 4});
  for (Plane &plane : packed.planes) {
    int64_t words = (matrix.columns() + plane.weightsInWord() - 1) / plane.weightsInWord();
    plane.bytesInRow = bits == 8 ? matrix.columns() : words * Plane::kLanes;
    plane.bytes.resize(matrix.rows() * plane.bytesInRow);
  }
  packed.scales.resize(matrix.rows() * packed.groupsInRow);
  packed.offsets.resize(bits == 8 ? 0 : packed.scales.size());
  return packed;
}

} // namespace

void PackedWeight::decodeRow(int64_t row, std::span<float> weights) const {
  std::ranges::fill(weights, 0);
  for (const Plane &plane : planes) {
    const uint8_t *bytes = &plane.bytes[row * plane.bytesInRow];
    for (int64_t column = 0; column < std::ssize(weights); ++column) {
      Field field(plane, column);
      int level = ((bytes[field.byte] >> field.shift) & ((1 << plane.bits) - 1)) << plane.place;
      weights[column] += static_cast<float>(level < 128 ? level : level - 256);
    }
  }
  for (int64_t group = row * groupsInRow; !weights.empty(); ++group) {
    float scale = widened(scales[group]), offset = offsets.empty() ? 0 : widened(offsets[group]);
    int64_t size = std::min(groupSize, std::ssize(weights));
    for (float &weight : weights.first(size))
      weight = weight * scale + offset;
    weights = weights.subspan(size);
  }
}

double storedBits(int bits, int64_t groupSize) {
  return bits + (bits == 8 ? 16.0 : 32.0) / static_cast<double>(groupSize);
}

PackedWeight pack(const WeightMatrix &matrix, int bits, int64_t groupSize, const Metric &metric) {
  PackedWeight packed = emptyFor(matrix, bits, groupSize);
  std::vector<float> costs = metric.costs;
  costs.resize(matrix.columns(), 1);
  std::vector<Costs> strips(matrix.stripCount());
  matrix.forEachStrip([&](int64_t firstRow, std::span<const StripRow> weights) {
    StripPacker packer(packed, firstRow, std::min(kStripWidth, matrix.rows() - firstRow), weights);
    if (metric.feedback.empty())
      packer.roundToNearest(costs);
    for (const Feedback &feedback : metric.feedback)
      packer.roundWith(feedback);
    strips[firstRow / kStripWidth] = packer.finish(costs);
  });
  Costs total;
  for (const Costs &strip : strips)
    total = {total.errors + strip.errors, total.weights + strip.weights};
  packed.squaredError = total.weights > 0 ? total.errors / total.weights : 0;
  return packed;
}

} // namespace pumice
