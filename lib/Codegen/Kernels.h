// For each kind of kernel: the hooks that its templates call, or its whole loops.
#pragma once

#include "Block.h"

namespace pumice::codegen {

void writeRows(ShaderWriter &writer);
void writeScatter(ShaderWriter &writer);
void addAttentionHooks(ShaderWriter &writer);
void addScanHooks(ShaderWriter &writer);
void addSortHooks(ShaderWriter &writer);

/// For each operand of a product or of attention, such as Lhs, adds `loadLhs(batch, line, step)`.
/// It gives a vector along the steps, or along the lines if the operand lies across. For one that
/// is strided it instead defines `LHS_WORDS`, the buffer, `LHS_PITCH`, and `LHS_START(batch)`.
void addOperandHooks(ShaderWriter &writer);

/// Adds `finish(batch, row, vector, sums)`: the epilogue and the stores. If the recipe
/// `loadsEarly`, it also takes the array that the hook `loadEarly(batch, row, vector, early)`
/// fills: a bias and a residual, say, which a template can ask for long before it has the sums.
void addFinishHook(ShaderWriter &writer);

} // namespace pumice::codegen
