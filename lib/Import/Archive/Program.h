#pragma once

#include "Archive/Package.h"
#include "pumice/Import/Model.h"

namespace pumice {

/// The package's program with its mutation turned into values.
Model readProgram(Package &package);

} // namespace pumice
