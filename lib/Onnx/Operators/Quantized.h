// Tensors whose integers stand for (level - zero) * scale.
#pragma once

#include "Writer/Aten.h"

namespace pumice::onnx {

struct Quantization {
  /// One for the whole tensor, one for each position along `axis`, or one for each block along it.
  Value scale;
  MaybeValue zero;
  int64_t axis = 1;
  int64_t blockSize = 0;
};

/// By default the result has the dtype of the scale.
Value dequantize(const Value &levels, const Quantization &how, std::optional<DType> dtype = {});

} // namespace pumice::onnx
