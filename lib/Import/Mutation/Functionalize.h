#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

/// Turns mutation into values. A write through a view is carried back to the tensor that owns the
/// memory, and the other views of it are taken again where they are next read. A weight that is
/// written becomes state, and an input that is written gets an output. A model that mutates nothing
/// keeps its nodes.
void functionalize(Model &model);

} // namespace pumice
