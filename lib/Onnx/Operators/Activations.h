#pragma once

#include "Writer/Aten.h"

namespace pumice::onnx {

Value hardSigmoid(const Value &x, double slope, double offset);

} // namespace pumice::onnx
