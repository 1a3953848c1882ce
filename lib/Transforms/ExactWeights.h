// Tells learned weights from tables whose exact values matter, such as masks and ids.
#pragma once

#include "pumice/IR/Graph.h"

namespace pumice {

/// For each id, whether the value's floats reach a conversion to an integer through maps alone.
std::vector<bool> valuesUsedAsIntegers(const Graph &graph);

/// Whether a float weight is a parameter that looks learned: it has no element that is huge or not
/// finite, and is not a table of whole numbers.
bool toleratesRounding(const Value &weight);

} // namespace pumice
