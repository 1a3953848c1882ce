// Writes whose result in PyTorch depends on the order in which its kernel visits the elements.
#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

/// Whether steps along one axis reach an element that another reaches, as after `unfold`.
bool overlapsItself(const ModelValue &tensor);

/// Whether `node` writes to a copy of its operand in which elements still share memory. `copy` and
/// the scatters into a view keep their operand's strides, unless it is expanded.
bool writesToOverlappingCopy(const Model &model, const ModelNode &node);

/// Whether writing `target` may change an element of `operand` before it is read. Both are views of
/// `owner`. An elementwise operator goes through its target in the order of memory.
bool overwritesOperand(const ModelValue &owner, const ModelValue &target, const ModelValue &operand,
                       bool isElementwise);

} // namespace pumice
