#pragma once

#include "Archive/GraphReader.h"
#include "Archive/Package.h"

namespace pumice {

/// Where `export` was given one tensor for two inputs, the graph reads only one of them. The model
/// is then right only if they are equal, so each call checks that; if it writes one, it is refused.
void checkRepeatedExamples(Package &package, GraphReader &reader, Model &model);

} // namespace pumice
