#pragma once

#include "pumice/Report/SizeSpace.h"

namespace pumice {

/// All meet the guards, and none is repeated within a list.
struct ChosenSizes {
  /// The smallest but for 0, odd ones in the middle, and the largest that the CPU executor gets
  /// through in seconds. Empty if no admitted size was found.
  std::vector<SizeChoice> spanning;
  /// With a 0 wherever the ranges allow one.
  std::vector<SizeChoice> empty;
  /// Small, yet with enough elements to show how values fare.
  SizeChoice modest;
};

ChosenSizes chooseSizes(const Graph &graph, const SizeSpace &space);

} // namespace pumice
