// Conditions on sizes under which views may share elements. They err towards "may".
#pragma once

#include "pumice/IR/Scalar.h"

namespace pumice {

/// A view's place in memory, in bytes.
struct Footprint {
  Expr offset;
  Shape sizes;
  Shape strides;
  int64_t elementBytes = 1;
};

/// Two positions of the view are one element, as after `unfold`.
Expr mayOverlapItself(const Footprint &view);

Expr mayShareAnElement(const Footprint &a, const Footprint &b);

/// At some position the broadcast operand lies before the target.
Expr readsBehind(const Footprint &target, const Footprint &operand);

} // namespace pumice
