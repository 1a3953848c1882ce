#include "Spectral/Fourier.h"

#include <numbers>

namespace pumice::ops {
namespace {

/// Longer transforms are split where their length has factors, so that no matrix is large.
constexpr int64_t kLongestDirect = 512;
/// The product of two positions must fit 32 bits.
constexpr int64_t kLongestUnsplit = 46340;

/// What part `from` of a number adds to part `to` when it is turned by `turns` / `length`.
Scalar rotation(Expr turns, Expr length, Direction direction, Expr from, Expr to, DType dtype) {
  Scalar share = Scalar::of(mod(turns, length), dtype) / Scalar::of(length, dtype);
  Scalar angle = share * ((direction == Direction::Forward ? -2 : 2) * std::numbers::pi);
  // The sign of a zero imaginary part decides between the angles pi and -pi, so it must be exact.
  Scalar sine = select(isEqual(share, 0.5) | isEqual(share, 0), 0, sin(angle));
  return select(holds(isEqual(from, to)), cos(angle), select(holds(isLess(from, to)), sine, -sine));
}

// These take and give tensors whose last axis holds the one or two parts.

Tensor transformDirectly(Builder &b, const Tensor &signal, size_t axis, Direction direction,
                         Expr count) {
  size_t last = signal.rank() - 1;
  Expr length = signal.size(axis);
  b.guard(isAtMost(length, kLongestUnsplit),
          concat("a Fourier transform of dynamic or prime length takes at most ", kLongestUnsplit));
  Shape inner{signal.size(last), length};
  Tensor matrix = b.map(joined({count, 2}, inner), signal.dtype(), [&](const Index &at) {
    return rotation(at[0] * at[3], length, direction, at[2], at[1], signal.dtype());
  });
  Tensor spectrum = b.contract(
      replaced(replaced(signal.shape(), axis, count), last, 2), signal.dtype(), inner,
      [&](const Index &at, const Index &term) {
        return signal(replaced(replaced(at, axis, term[1]), last, term[0]));
      },
      [&](const Index &at, const Index &term) {
        return matrix(joined({at[axis], at[last]}, term));
      });
  // Until it is scaled, a spectrum may be `length` times its signal, which would overflow a half.
  b.graph()[spectrum.id()].keepsPrecision = true;
  return spectrum;
}

/// Cooley and Tukey's split of one transform into those of a grid's columns and rows.
Tensor transform(Builder &b, const Tensor &signal, size_t axis, Direction direction, Expr count) {
  int64_t length = signal.size(axis).constant().value_or(0);
  int64_t rows = 1;
  for (int64_t factor = 2; length > kLongestDirect && factor * factor <= length; ++factor)
    if (length % factor == 0)
      rows = factor;
  if (rows == 1)
    return transformDirectly(b, signal, axis, direction, count);

  int64_t columns = length / rows;
  Tensor grid = reshape(b, signal, inserted(replaced(signal.shape(), axis, columns), axis, rows));
  Tensor half = transform(b, grid, axis, direction, rows);
  size_t last = half.rank() - 1;
  Tensor turned = b.map(half.shape(), half.dtype(), [&](const Index &at) {
    auto term = [&](int part) {
      return half(replaced(at, last, part)) *
             rotation(at[axis] * at[axis + 1], length, direction, part, at[last], half.dtype());
    };
    return term(0) + term(1);
  });
  Tensor whole = transform(b, turned, axis + 1, direction, ceilDiv(count, rows));
  return view(b, whole, replaced(erased(whole.shape(), axis), axis, count), [&](const Index &at) {
    return inserted(replaced(at, axis, floorDiv(at[axis], rows)), axis, mod(at[axis], rows));
  });
}

} // namespace

Parts fourier(Builder &b, const Parts &signal, size_t axis, Direction direction, Expr count) {
  Tensor stacked = stack(b, signal, -1);
  b.guard(isLess(0, stacked.size(axis)), "a transformed axis must not be empty");
  Tensor spectrum =
      transform(b, convert(b, stacked, floatingType(stacked.dtype())), axis, direction, count);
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
