// The fused observers of quantization-aware training, which write four of their operands.
#pragma once

#include "UniqueNames.h"
#include "pumice/Import/Model.h"

namespace pumice {

/// Rewrites each as its functional form and four copies.
void spellOutObservers(Model &model, UniqueNames &names);

/// Makes the buffers of each that is switched off plain weights again, so that what it does to a
/// weight folds. The model is functional, and its weights are loaded.
void freezeIdleObservers(Model &model);

} // namespace pumice
