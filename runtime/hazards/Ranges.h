#pragma once

#include "program/Schema.h"

#include <vector>

namespace pumice::hazards {

/// Holds every int64 exactly, and products of several without overflow.
using Wide = long double;

/// Closed. By default, any int64.
struct Range {
  Wide lower = static_cast<Wide>(INT64_MIN);
  Wide upper = static_cast<Wide>(INT64_MAX);

  bool isPoint() const { return lower == upper; }
  bool excludes(Wide value) const { return value < lower || value > upper; }
};

Range operator+(Range a, Range b);
Range operator*(Range a, Range b);

/// A range for each slot.
using Box = std::vector<Range>;

/// For each expression, a range that holds every value that it can take inside the box.
std::vector<Range> rangesIn(const fb::Plan &plan, const Box &box);

} // namespace pumice::hazards
