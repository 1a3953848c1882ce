// Operands that are plain matrices in memory, which workgroup-wide cooperative matrices load whole.
#pragma once

#include "Block.h"

namespace pumice::codegen {

/// Halves in a buffer. Each line starts on a multiple of 16 bytes, and its steps are neighbours.
struct Strided {
  ValueId tensor;
  /// In elements: where the first line starts, which may use the batch's variables.
  Expr start;
  Expr pitch;
};

std::optional<Strided> asStrided(const ShaderWriter &writer, const Kernel &kernel, Scalar body,
                                 const LoopGroup &lines, const LoopGroup &steps);

/// Defines `NAME_WORDS`, the buffer, `NAME_PITCH`, and `NAME_START(batch)`, a position in it.
void addStridedOperand(ShaderWriter &writer, const Kernel &kernel, const std::string &name,
                       const Strided &operand);

} // namespace pumice::codegen
