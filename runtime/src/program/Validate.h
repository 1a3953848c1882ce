#pragma once

#include "program/Expressions.h"
#include "support/Bytes.h"

namespace pumice::engine {

/// Runs the FlatBuffers verifier, with the generated function for a root type.
void verifyTables(Bytes bytes, bool (*verifyRoot)(flatbuffers::Verifier &));

/// Checks every index, enumerator, offset and static size in tables that have passed the
/// FlatBuffers verifier. Sizes that depend on a call are checked at the call.
void validate(const fb::Program &program, uint64_t dataSize);

/// Verifies the layout of a saved state whose stores have `size` bytes. The bytes must be aligned.
const fb::StateLayout &validStateLayout(Bytes bytes, uint64_t size);

/// The part of `validate` that makes a table safe to evaluate.
void validateExpressions(const ExpressionList &table, uint32_t slotCount);

} // namespace pumice::engine
