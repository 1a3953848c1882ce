// Appends branches and loops to a graph.
#pragma once

#include "pumice/Ops/Operand.h"

namespace pumice::ops {

/// Where the body of a branch or a loop is built.
class Block {
public:
  virtual ~Block() = default;
  virtual Builder &builder() = 0;
  /// A tensor from outside, for use in the body. Expressions from outside need no such step.
  virtual Tensor capture(const Tensor &outer) = 0;
};

/// Builds a body once, from what the loop carries and slices, and gives its outputs.
using BlockBody = std::function<Tensors(Block &, const Tensors &parameters)>;
using LoopTest = std::function<Expr(Block &, const Tensors &carried)>;

/// The two bodies may give different sizes. If the condition is constant, only one is built, in
/// place.
Tensors buildBranch(Builder &b, Expr condition, const BlockBody &ifTrue, const BlockBody &ifFalse);

Tensors buildWhile(Builder &b, const Tensors &carried, const LoopTest &test, const BlockBody &body);

/// Runs `body` for each row of the `sliced` tensors, of which there is at least one. Gives what was
/// last carried, then each further output stacked. A fixed count up to `mostUnrolled` is built in
/// place, once for each row, so that it needs no step of the host.
Tensors buildRepeat(Builder &b, const Tensors &carried, const Tensors &sliced, int64_t mostUnrolled,
                    const BlockBody &body);

} // namespace pumice::ops
