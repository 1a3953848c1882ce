#pragma once

#include "Common/Lowering.h"

namespace pumice::ops {

/// torch.nn.functional.pad. `amounts` holds (before, after) pairs from the last axis back.
Tensor pad(Builder &b, const Tensor &self, const Shape &amounts, const std::string &mode,
           std::optional<Number> value = {});

} // namespace pumice::ops
