// Random numbers as pure functions of the call's key, a stream's number and a position.
#pragma once

#include "Common/Lowering.h"

namespace pumice::ops {

/// One independent draw for each element of a shape. Every device gives the same bits.
class RandomStream {
public:
  /// Build at least one value before making the next stream: the graph's length tells them apart.
  RandomStream(Builder &b, Shape shape);

  /// An i64 with 63 random bits.
  Scalar integer(const Index &at) const;
  /// In [0, 1), in steps that `dtype` holds exactly.
  Scalar uniform(const Index &at, DType dtype) const;
  /// With mean 1, and never 0.
  Scalar exponential(const Index &at, DType dtype) const;
  Scalar normal(const Index &at, DType dtype) const;

private:
  std::pair<Scalar, Scalar> words(const Index &at) const;

  Shape shape_;
  int64_t number_;
};

} // namespace pumice::ops
