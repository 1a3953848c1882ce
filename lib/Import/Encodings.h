#pragma once

#include "pumice/Import/Model.h"

namespace pumice {

/// Leaves the uint16, uint32 and float8 values of a functional model as integers that hold their
/// bits. A node that does more than move them gets "pumice.decode" before it and "pumice.encode"
/// after it, which take the tensor and the number of its Encoding.
void spellOutEncodings(Model &model);

} // namespace pumice
