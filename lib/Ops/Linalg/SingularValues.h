#pragma once

#include "Linalg/Matrices.h"

namespace pumice::ops {

/// Combines the singular values of the matrices that lie along the two `dims`: a norm of order 2,
/// -2 or 'nuc'.
Tensor singularValueNorm(Builder &b, Combine combine, const Tensor &self, const Ints &dims,
                         bool keepdim);

} // namespace pumice::ops
