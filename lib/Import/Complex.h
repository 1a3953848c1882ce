#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

/// Replaces each complex value of a functional model by two real ones. An operator with a
/// PartRule is applied to the parts. Any other moves from "aten" to the namespace "complex",
/// where a complex operand is the list of its parts and a complex result is two results.
void splitComplexValues(Model &model);

} // namespace pumice
