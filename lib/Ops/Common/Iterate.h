// The loops of iterative algorithms. A short one is built in place, one over constants is run while
// lowering, and any other is a loop of the program.
#pragma once

#include "pumice/Ops/Operand.h"

namespace pumice::ops {

/// Gives what the next round carries. `state` is what this one carries, then the fixed tensors; it
/// may use no other tensor. `round` counts from 0, and may be used in bodies but not in shapes.
using Round = std::function<Tensors(Builder &, const Tensors &state, Expr round)>;
/// A bool with no variables.
using Unfinished = std::function<Scalar(Builder &, const Tensors &state, Expr round)>;

inline constexpr int64_t kMostUnrolledRounds = 16;

/// Gives what is carried after `count` rounds.
Tensors iterate(Builder &b, Expr count, Tensors carried, const Tensors &fixed, const Round &round,
                int64_t mostUnrolled = kMostUnrolledRounds);

/// The same, but it stops early once the work is finished.
Tensors iterateWhile(Builder &b, int64_t mostRounds, Tensors carried, const Tensors &fixed,
                     const Unfinished &unfinished, const Round &round);

} // namespace pumice::ops
