#pragma once

#include "Block.h"

namespace pumice::codegen {

/// One term of a reduction, which counts only where it is `valid`.
struct Term {
  Scalar value;
  Expr valid;
};

/// Combines the terms, in order, into the GLSL variable `total`. `function` combines two values.
void accumulate(Block &block, Combine combine, const std::string &function,
                const std::string &total, std::span<const Term> terms);

} // namespace pumice::codegen
