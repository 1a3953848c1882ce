#pragma once

#include "pumice/Verify/Verify.h"

#include <random>

namespace pumice {

/// The kind of data that a generated call stands for.
enum class Level : uint8_t {
  Usual,  ///< Floats from -2 to 2. Integers of 8 and 16 bits span their dtype.
  Quiet,  ///< Floats a thousand times smaller, whose squares a half cannot hold.
  Loud,   ///< Integers of 8 and 16 bits near their largest, as in a bright picture.
  Offset, ///< Floats from 0 to 2, whose mean builds up in state.
  Typical ///< As Usual, but masks are all ones at first, and positions in state count up.
};

/// Makes up inputs. The same graph always gives the same calls.
class CallGenerator {
public:
  /// A model may refuse a call, or answer with NaNs. Each further attempt is tamer: floats are
  /// from 0 to 1, integers are 0 or 1, or both.
  static constexpr int kAttempts = 4;

  CallGenerator(const Graph &graph, const SizeSpace &space);

  /// Whether the level changes any input.
  bool feels(Level level) const;
  TestCall generate(const SizeChoice &sizes, Level level, int attempt);
  /// Where the positions of a typical call start.
  void setPosition(int64_t first) { position_ = first; }

private:
  bool isSample(size_t input) const;
  bool isMask(size_t input) const;
  Interval integersFor(size_t input, const SizeChoice &sizes, Level level) const;
  std::vector<float> draw(bool asIntegers, int64_t count, double lowest, double highest);

  const Graph &graph_;
  const SizeSpace &space_;
  std::vector<Shape> indexedExtents_;
  std::vector<bool> isPosition_;
  int64_t position_ = 0;
  std::mt19937 random_{0};
};

} // namespace pumice
