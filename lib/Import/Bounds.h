// Narrows the ranges of the inputs' symbols, so that analysis and planning can use them.
#pragma once

#include "pumice/Import/Import.h"

namespace pumice {

/// Admits only calls at which `size`, an expression of the inputs, lies in `range`. A size that is
/// linear in one symbol narrows that symbol throughout the model; any other gets a guard.
void restrictSize(Model &model, Expr size, Interval range);

/// Raises the least value of each input's symbol to 0 or 1 where a guard refuses all below that.
void narrowToGuards(Model &model);

} // namespace pumice
