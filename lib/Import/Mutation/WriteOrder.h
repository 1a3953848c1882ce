// Writes whose result in PyTorch depends on the order in which its kernel visits the elements.
#pragma once

#include "Mutation/Aliases.h"

namespace pumice {

/// Refuses `node`, which writes `destination`, if that order matters at large sizes. Otherwise
/// refuses the calls at which it may.
void checkWriteOrder(ModelNode &node, ValueRef destination, Aliases &aliases, NodeWriter &out);

/// The same for a node that writes to a copy of its operand in which elements still share memory.
/// `copy` and the scatters into a view keep their operand's strides, unless it is expanded.
void checkWriteToCopy(ModelNode &node, Aliases &aliases, NodeWriter &out);

} // namespace pumice
