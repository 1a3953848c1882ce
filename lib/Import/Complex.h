#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

/// Whether the node's result is its operand's memory, seen as complex instead of real or the
/// reverse, or conjugated.
bool reinterpretsComplex(const Model &model, const ModelNode &node);

/// Replaces each complex value of a functional model by two real ones. An operator that treats
/// both parts alike is applied to each. Any other moves from "aten" to the namespace "complex",
/// where a complex operand is the list of its parts and a complex result is two results.
/// The data of a complex weight must have a last axis for the parts.
void splitComplexValues(Model &model);

} // namespace pumice
