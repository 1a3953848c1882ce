// Discrete Fourier transforms.
#pragma once

#include "Common/Lowering.h"

namespace pumice::ops {

/// A real tensor alone, or the real and imaginary parts of a complex one.
using Parts = Tensors;

enum class Direction : uint8_t { Forward, Inverse };

/// The first `count` frequencies along `axis`, unscaled.
Parts fourier(Builder &b, const Parts &signal, size_t axis, Direction direction, Expr count);

/// The real signal of `length` samples whose spectrum starts with `half`, unscaled.
Tensor fourierToReal(Builder &b, const Parts &half, size_t axis, Direction direction, Expr length);

/// Divides by `size` to the power `halves` / 2.
Parts dividedByRoot(Builder &b, const Parts &parts, Expr size, int64_t halves);

} // namespace pumice::ops
