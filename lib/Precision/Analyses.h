#pragma once

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Precision/Precision.h"

namespace pumice::precision {

/// What the analyses know of a graph, and what they find.
struct Findings {
  Graph &graph;
  std::vector<ValueId> order = graph.liveValues();
  std::vector<bool> constant = graph.constantValues();
  std::vector<std::vector<ValueId>> users = usersOf(graph);
  Precisions result;

  /// Values that must be stored in float32, and products that must also be computed from it.
  std::map<ValueId, std::string> wide;
  std::map<ValueId, std::string> exact;
  /// Values into which an input or state is added as it is, which could be a mask of finfo.min.
  std::set<ValueId> addsOutside;
  /// The operands of products with huge weights, whose small values therefore matter.
  std::vector<std::pair<ValueId, Scalar>> amplified;
};

/// The bodies that matrix units would take: both of a product's, or those of attention or a
/// recurrence.
std::vector<Scalar> matrixOperandsOf(const Value &value);

void widenBfloatOperands(Graph &graph);

/// For each axis of a constant, the largest finite magnitude at each position.
using SliceMagnitudes = std::vector<std::vector<float>>;
/// Measures the constants of float32 that kernels read, and the first values of state.
std::map<ValueId, SliceMagnitudes> measureConstants(Findings &findings);

/// Scales by powers of two each weight with slices too small for a half, and undoes that after use.
void scaleFaintSlices(Findings &findings, const std::map<ValueId, SliceMagnitudes> &measured,
                      const std::function<bool(ValueId)> &isHalved);

/// From the constants on: values that are far from 1, or are positions.
void findExtremes(Findings &findings);
/// From their uses back: values whose last bits or smallest magnitudes matter.
void findSensitive(Findings &findings);
/// Values on a path from float32 state to its own next value.
void findStatePaths(Findings &findings);

/// Bounds on a scalar, which hold wherever it is finite.
struct Bounds {
  double lowest;
  double highest;

  double magnitude() const { return std::max(-lowest, highest); }
};
Bounds boundsOf(Scalar body, const std::function<Bounds(Scalar leaf)> &ofLoadOrPartial);
/// Those of the dtype that `leaf` is stored in.
Bounds boundsOfType(Scalar leaf);

} // namespace pumice::precision
