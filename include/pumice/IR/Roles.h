// The values whose place in memory is settled by what they are for.
#pragma once

#include "pumice/IR/Graph.h"

#include <map>

namespace pumice {

/// For each id, whether the GPU computes it and the host reads it.
std::vector<bool> valuesForHost(const Graph &graph);

/// Each update that is a scatter into a state's old value, which nothing else needs, with that
/// state.
std::map<ValueId, ValueId> updatesInPlace(const Graph &graph);

} // namespace pumice
