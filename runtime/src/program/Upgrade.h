#pragma once

#include "support/Bytes.h"

#include <vector>

namespace pumice::engine {

/// Turns the unchecked FlatBuffer of a version 1 program into one of the current format, with one
/// entry point of one plan. The data section serves as it is.
std::vector<std::byte> upgradeFromVersion1(Bytes tables);

} // namespace pumice::engine
