// Index arithmetic on whole boxes, which spares most loads a position for each lane.
#pragma once

#include "Functions.h"

namespace pumice::cpu {

/// `op` of two i64 operands, if that is affine within the box. A comparison gives 0 or 1.
std::optional<Affine> applyToAffine(CpuOp op, const Affine &a, const Affine &b, const Box &box);

} // namespace pumice::cpu
