#pragma once

#include "program/Schema.h"

namespace pumice::engine {

/// Checks every index, enumerator, offset and static size in tables that have passed the
/// FlatBuffers verifier. Sizes that depend on a call are checked at the call.
void validate(const fb::Program &program, uint64_t dataSize);

} // namespace pumice::engine
