#pragma once

#include "Writer/Aten.h"

namespace pumice::onnx {

/// Over the axes from `axis` on. The scale and the bias broadcast.
Value layerNorm(const Value &x, int64_t axis, const Value &scale, const MaybeValue &bias,
                double epsilon);

} // namespace pumice::onnx
