// Edits of a shape or an index.
#pragma once

#include "pumice/IR/Scalar.h"

namespace pumice {

Index replaced(Index index, size_t axis, Expr value);
Index inserted(Index index, size_t axis, Expr value);
Index erased(Index index, size_t axis);
/// The axes from `first` up to, but without, `last`.
Index axesOf(const Index &index, size_t first, size_t last);
Index axesFrom(const Index &index, size_t first);
Index joined(Index front, const Index &back);

} // namespace pumice
