#pragma once

#include "pumice/Emit/EmitProgram.h"
#include "pumice/Emit/ProgramBuilder.h"

namespace pumice {

EncodedPlan emitPlan(const CompiledPlan &plan, flatbuffers::FlatBufferBuilder &flat,
                     StoreTable &stores);

} // namespace pumice
