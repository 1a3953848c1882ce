// Tells learned weights from tables whose exact values matter, such as masks and ids.
#pragma once

#include "pumice/Quantize/Quantize.h"

namespace pumice {

/// For each id, whether the value's floats reach a conversion to an integer through maps alone.
std::vector<bool> valuesUsedAsIntegers(const Graph &graph);

/// Reads a float weight, unless the library has seen it. There is no objection to a parameter that
/// looks learned: it has no element that is huge or not finite, and is not a table of whole
/// numbers.
const WeightLibrary::Survey &survey(const Value &weight, size_t axis, WeightLibrary &library);

} // namespace pumice
