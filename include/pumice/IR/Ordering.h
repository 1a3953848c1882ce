// Scalar bodies that search and compare.
#pragma once

#include "pumice/IR/Scalar.h"

namespace pumice {

/// The number of halvings that take any allowed `extent` to zero.
int halvingsOf(Expr extent);

/// By binary search, the i32 count of the positions in [0, extent) for which `isBefore` holds.
/// They must all come before the others.
Scalar partitionPoint(Expr extent, const std::function<Scalar(Expr position)> &isBefore);

/// An i32, or an i64 for a key of 64 bits, that rises as a sort goes on. A NaN is the largest key.
Scalar sortingKey(Scalar key, bool descending);

} // namespace pumice
