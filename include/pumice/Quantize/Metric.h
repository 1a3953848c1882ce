// How much a row of weights' errors matter, as learned from the activations that they multiply.
#pragma once

#include "pumice/Quantize/WeightMatrix.h"

namespace pumice {

/// Lets each column make up for the rounding of the columns before it. The covariance of some
/// neighbouring groups' activations is factored as (I + M) D (I + M)^T, with M strictly upper.
struct Feedback {
  /// In the order in which they are rounded. Those of a group stay together.
  std::vector<int64_t> columns;
  /// D: what an error costs that later columns make up for as far as they can.
  std::vector<float> costs;
  /// M^T, row-major: the share of each earlier column's error that a column takes on.
  std::vector<float> shares;
};

struct Metric {
  /// The cost of a squared error in each column. Empty if all are alike.
  std::vector<float> costs;
  /// Covers every column, or is empty.
  std::vector<Feedback> feedback;
};

/// Sums the squares of activations, and with `keepsCovariance` the products of neighbouring ones.
class Moments {
public:
  Moments(int64_t columns, int64_t groupSize, bool keepsCovariance);

  /// Takes rows of `columns` activations, but for those that are not finite.
  void add(std::span<const float> rows);
  int64_t samples() const { return samples_; }

  /// The fewer the samples, the less they are trusted. A weight that `isLookedUp` is also read by
  /// something that cares for all of its columns alike. This frees the sums.
  Metric finish(bool isLookedUp);

private:
  struct Block {
    int64_t first;
    int64_t size;
    /// The products of each strip of its columns with the columns from that strip on.
    std::vector<std::vector<StripRow>> strips;

    void add(std::span<const float> rows, int64_t pitch);
    float operator()(int64_t a, int64_t b) const;
  };

  Feedback factor(const Block &block, std::span<const float> costs, double scale) const;

  int64_t groupSize_;
  int64_t samples_ = 0;
  std::vector<double> squares_;
  std::vector<Block> blocks_;
};

} // namespace pumice
