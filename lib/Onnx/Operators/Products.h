#pragma once

#include "Reader/Node.h"

namespace pumice::onnx {

/// Applies the attributes of a Conv node.
Value convolve(Node &node, const Value &x, const Value &weight, const MaybeValue &bias);

} // namespace pumice::onnx
