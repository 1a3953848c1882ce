// Affine quantization: real = (integer - zero point) * scale, with parameters for each block.
#pragma once

#include "Common/Lowering.h"

namespace pumice::ops {

inline constexpr DTypeSet kUnquantized{DType::F16, DType::BF16, DType::F32};

/// Cuts a shape into equal blocks.
class Blocks {
public:
  /// `counts` has the number of blocks along each axis.
  Blocks(Builder &b, const Shape &shape, const Shape &counts);
  static Blocks ofSize(Builder &b, const Shape &shape, const Shape &sizes);

  const Shape &counts() const { return counts_; }
  Index blockOf(const Index &at) const;
  /// The smallest or largest of zero and each block's elements.
  Tensor extremes(Builder &b, Combine which, const Tensor &input) const;

private:
  Shape counts_;
  Shape sizes_;
};

/// Scales and zero points, applied in single precision even if they are held as doubles.
class Affine {
public:
  Affine(Builder &b, const Blocks &blocks, const Operand &scale,
         const std::optional<Operand> &zeroPoint);

  /// `x` in steps of the scale, with each operation rounded to `work`.
  Scalar steps(Scalar x, const Index &at, DType work) const;
  Scalar zeroPoint(const Index &at) const { return parameter(zeroPoint_, at); }
  Scalar dequantized(Scalar integer, const Index &at) const;

private:
  Scalar parameter(const Operand &values, const Index &at) const;

  Blocks blocks_;
  DType scaleType_;
  Operand scale_;
  Operand zeroPoint_;
};

/// Rounds half to even, adds the zero point and clamps. The result is a whole f32.
Scalar quantized(const Affine &affine, Scalar x, const Index &at, DType work, Scalar lowest,
                 Scalar highest);
Tensor dequantize(Builder &b, const Tensor &input, const Affine &affine, DType dtype);

} // namespace pumice::ops
