// What a model does with each input, and where each output comes from.
#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

struct OutputTraits {
  /// It depends on random numbers, which are not PyTorch's.
  bool isRandom = false;
  /// Its integers were rounded from floats.
  bool isRounded = false;
};
std::vector<OutputTraits> traitsOfOutputs(const Module &module);

/// For each input, the extents of the axes that its integers index.
std::vector<Shape> extentsIndexedByInputs(const Graph &graph);

/// For each input, whether its integers say where state is written, as in a cache.
std::vector<bool> positionInputs(const Graph &graph);

} // namespace pumice
