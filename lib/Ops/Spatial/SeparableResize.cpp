// Antialiased resizing, and the fixed-point resizing of bytes.
#include "Spatial/Resize.h"

#include <numbers>

namespace pumice::ops {
namespace {

/// Each output along an axis is a weighted run of inputs.
struct ResizeTable {
  /// [outputs], where the run starts.
  Tensor first;
  /// [outputs, taps], zero past the run's end.
  Tensor weights;
};

int64_t filterRadius(ResizeFilter filter) {
  if (filter == ResizeFilter::Lanczos)
    return 3;
  return filter == ResizeFilter::Cubic ? 2 : 1;
}

Scalar filterWeight(ResizeFilter filter, Scalar distance) {
  if (filter == ResizeFilter::Linear)
    return max(1 - distance, 0);
  if (filter == ResizeFilter::Cubic)
    return cubicWeight(distance, -0.5);
  Scalar angle = distance * std::numbers::pi;
  Scalar lobe = sin(angle) / angle * (sin(angle / 3) / (angle / 3));
  return select(isEqual(distance, 0), 1, select(isLess(distance, 3), lobe, 0));
}

ResizeTable antialiasedTable(Builder &b, const ResizedAxis &axis, ResizeFilter filter, DType real) {
  Expr stretch = max(axis.step(), Expr::real(1));
  Expr support = stretch * filterRadius(filter);
  Expr taps = min(2 * Expr::apply(ExprKind::Ceil, {support}) + 1, axis.input);
  auto centre = [&](Expr at) {
    return Scalar::of(axis.step(), real) * (Scalar::of(at, real) + 0.5);
  };
  Tensor first = b.map({axis.output}, DType::I32, [&](const Index &at) {
    return max(cast(centre(at[0]) - Scalar::of(support, real) + 0.5, DType::I32), 0);
  });
  auto weight = [&](Expr at, Expr tap) {
    Scalar position = first({at}) + Scalar::of(tap, DType::I32);
    Scalar distance =
        abs(cast(position, real) - centre(at) + 0.5) * Scalar::of(trueDiv(1, stretch), real);
    return select(isLess(position, Scalar::of(axis.input, DType::I32)),
                  filterWeight(filter, distance), 0);
  };
  Tensor totals =
      b.reduce(Combine::Sum, {axis.output}, real, {taps},
               [&](const Index &at, const Index &tap) { return weight(at[0], tap[0]); });
  return {first, b.map({axis.output, taps}, real, [&](const Index &at) {
            Scalar total = totals({at[0]});
            return weight(at[0], at[1]) / select(isEqual(total, 0), 1, total);
          })};
}

/// Neighbours that the border makes the same element share one tap.
ResizeTable neighbourTable(Builder &b, const ResizedAxis &axis, ResizeFilter filter, DType real) {
  bool cubic = filter == ResizeFilter::Cubic;
  Tensor first = b.map({axis.output}, DType::I32, [&](const Index &at) {
    return Scalar::of(axis.neighbours(at[0], cubic, real).front().position, DType::I32);
  });
  return {first, b.map({axis.output, 2 * filterRadius(filter)}, real, [&](const Index &at) {
            Scalar position = first({at[0]}) + Scalar::of(at[1], DType::I32);
            Scalar sum = Scalar::real(0, real);
            for (const Tap &tap : axis.neighbours(at[0], cubic, real))
              sum = sum +
                    select(isEqual(Scalar::of(tap.position, DType::I32), position), tap.weight, 0);
            return sum;
          })};
}

Tensor applyTable(Builder &b, const Tensor &input, size_t axis, const ResizeTable &table) {
  return b.reduce(
      Combine::Sum, replaced(input.shape(), axis, table.first.size(0)), table.weights.dtype(),
      {table.weights.size(1)}, [&](const Index &at, const Index &tap) {
        Scalar position = table.first({at[axis]}) + Scalar::of(tap[0], DType::I32);
        Scalar weight = table.weights({at[axis], tap[0]});
        Scalar element = input(replaced(at, axis, indirectIndex(position, input.size(axis))));
        return select(isEqual(weight, 0), 0, element * weight);
      });
}

/// The weights get as many fractional bits as leave the largest within an int16.
Tensor applyTableToBytes(Builder &b, const Tensor &input, size_t axis, const ResizeTable &table) {
  constexpr int64_t kMostBits = 22;
  constexpr int64_t kInt16Limit = 1 << 15;
  const Tensor &weights = table.weights;
  auto unit = [](Scalar bits) { return cast(1 << bits, DType::F64); };
  Tensor largest = b.reduce(Combine::Max, {}, DType::F64, weights.shape(),
                            [&](const Index &, const Index &at) { return weights(at); });
  Tensor bits =
      b.reduce(Combine::Sum, {}, DType::I32, {kMostBits}, [&](const Index &, const Index &at) {
        Scalar scaled = 0.5 + largest({}) * unit(Scalar::of(at[0] + 1, DType::I32));
        return cast(isLess(scaled, kInt16Limit), DType::I32);
      });
  Tensor fixed = b.map(weights.shape(), DType::I32, [&](const Index &at) {
    Scalar scaled = weights(at) * unit(bits({}));
    return cast(scaled + copySign(0.5, scaled), DType::I32);
  });
  Tensor sums = applyTable(b, input, axis, {table.first, fixed});
  return b.map(sums.shape(), DType::U8, [&](const Index &at) {
    return min(max((sums(at) + (1 << (bits({}) - 1))) >> bits({}), 0), 255);
  });
}

} // namespace

Tensor resizeSeparably(Builder &b, const Tensor &input, const ResizedAxes &axes,
                       ResizeFilter filter, bool antialias) {
  bool isBytes = input.dtype() == DType::U8;
  DType real = isBytes ? DType::F64 : computeType(input.dtype());
  Tensor result = input;
  for (size_t axis = axes.size(); axis-- > 0;) {
    ResizedAxis along = axes[axis];
    if (along.input == along.output)
      continue;
    // An axis whose size stays is left alone, whatever the factor.
    if (along.factor)
      along.factor = select(isEqual(along.input, along.output), Expr::real(1), *along.factor);
    ResizeTable table = (antialias ? antialiasedTable : neighbourTable)(b, along, filter, real);
    result = (isBytes ? applyTableToBytes : applyTable)(b, result, axis + 2, table);
  }
  return convert(b, result, input.dtype());
}

} // namespace pumice::ops
