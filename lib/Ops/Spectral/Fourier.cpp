#include "Spectral/Fourier.h"

namespace pumice::ops {

Parts fourier(Builder &b, const Parts &signal, size_t axis, Direction direction, Expr count) {
  const Shape &shape = signal.front().shape();
  b.guard(isLess(0, shape.at(axis)), "a transformed axis must not be empty");
  DType dtype = floatingType(signal.front().dtype());
  Index at = variablesFor(shape);
  Scalar real = cast(signal.front()(at), dtype);
  Scalar imaginary = signal.size() > 1 ? cast(signal.back()(at), dtype) : Scalar::real(0, dtype);
  Tensor spectrum = b.add(joined(replaced(shape, axis, count), {2}), dtype,
                          prim::Fourier{static_cast<unsigned>(axis), shape[axis],
                                        direction == Direction::Inverse, real, imaginary});
  // Until it is scaled, a spectrum may be `length` times its signal, which would overflow a half.
  b.graph()[spectrum.id()].keepsPrecision = true;
  return {selectAt(b, spectrum, -1, 0), selectAt(b, spectrum, -1, 1)};
}

Tensor fourierToReal(Builder &b, const Parts &half, size_t axis, Direction direction, Expr length) {
  Parts whole;
  for (const Tensor &part : half) {
    bool isImaginary = !whole.empty();
    DType dtype = floatingType(part.dtype());
    whole.push_back(b.map(replaced(part.shape(), axis, length), dtype, [&](const Index &at) {
      Expr mirrored = length - at[axis];
      Scalar value = cast(part.loadOrZero(replaced(at, axis, min(at[axis], mirrored))), dtype);
      return select(holds(isImaginary ? isLess(mirrored, at[axis]) : 0), -value, value);
    }));
  }
  return fourier(b, whole, axis, direction, length).front();
}

Parts dividedByRoot(Builder &b, const Parts &parts, Expr size, int64_t halves) {
  if (halves == 0)
    return parts;
  Expr divisor = halves == 1 ? Expr::apply(ExprKind::RealSqrt, {size}) : size;
  Parts scaled;
  for (const Tensor &part : parts)
    scaled.push_back(mapElements(b, part, part.dtype(), [&](Scalar x) {
      return x * Scalar::of(trueDiv(1, divisor), x.type());
    }));
  return scaled;
}

} // namespace pumice::ops
