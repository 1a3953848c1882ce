// Finite differences and the trapezoidal rule.
#include "Common/Lowering.h"

namespace pumice::ops {
namespace {

/// Applies `function` to each element along `dim` and the one after it.
Tensor betweenNeighbours(Builder &b, const Tensor &self, int64_t dim, DType dtype,
                         Scalar (*function)(Scalar, Scalar)) {
  return pointwise(b, {slice(b, self, dim, 0, -1), slice(b, self, dim, 1, {})}, dtype, dtype,
                   [=](const Scalars &x) { return function(x[0], x[1]); });
}

Tensor differences(Builder &b, const Tensor &self, int64_t dim) {
  return betweenNeighbours(b, self, dim, self.dtype(), [](Scalar x, Scalar next) {
    return x.type() == DType::Bool ? x ^ next : next - x;
  });
}

Tensor diff(Builder &b, const Tensor &self, int64_t order, int64_t dim, const MaybeTensor &before,
            const MaybeTensor &after) {
  if (order == 0)
    return self;
  Tensors parts{self};
  if (before)
    parts.insert(parts.begin(), *before);
  if (after)
    parts.push_back(*after);
  Tensor result = cat(b, parts, dim);
  for (int64_t step = 0; step < order && result.size(wrapAxis(dim, self.rank())) != 0; ++step)
    result = differences(b, result, dim);
  return result;
}
const Op kDiff(
    "diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
    kIsLinear, {ranks("self", 1)}, diff);

/// A vector as a tensor of `rank` that varies along `dim` alone.
Tensor along(Builder &b, const Tensor &vector, int64_t dim, size_t rank) {
  return reshape(b, vector, replaced(Shape(rank, 1), wrapAxis(dim, rank), vector.numel()));
}

/// PyTorch's steps, one for one, since integers wrap in them.
Tensor trapezoidOfIntegers(Builder &b, const Tensor &y, const Operand &widths, int64_t dim) {
  Number half{Expr::real(0.5)};
  auto total = [&](const Tensor &terms) { return sumOver(b, terms, {dim}, false, {}); };
  if (widths.tensor()) {
    Tensor pairs = combined(b, ScalarOp::Add, slice(b, y, dim, 0, -1), slice(b, y, dim, 1, {}));
    return combined(b, ScalarOp::Mul, total(combined(b, ScalarOp::Mul, pairs, widths)), half);
  }
  Tensor ends = combined(b, ScalarOp::Add, selectAt(b, y, dim, 0), selectAt(b, y, dim, -1));
  return combined(b, ScalarOp::Mul,
                  combined(b, ScalarOp::Sub, total(y), combined(b, ScalarOp::Mul, ends, half)),
                  widths);
}

/// `spacing` is the sample points, or the distance between them.
Tensor trapezoid(Builder &b, const Tensor &y, const Operand &spacing, int64_t dim) {
  // PyTorch counts it from y's front, even in points of a higher rank.
  dim = static_cast<int64_t>(wrapAxis(dim, y.rank()));
  if (y.size(dim) == 0)
    return Reduction(y.shape(), {dim}, false).apply(b, Combine::Sum, y.dtype(), y);
  Operand widths = spacing;
  if (const MaybeTensor &x = spacing.tensor()) {
    Shape raised = joined(Shape(y.rank() - std::min(x->rank(), y.rank()), 1), x->shape());
    widths =
        differences(b, x->rank() == 1 ? along(b, *x, dim, y.rank()) : reshape(b, *x, raised), dim);
  }
  if (isInteger(y.dtype()))
    return trapezoidOfIntegers(b, y, widths, dim);
  DType dtype = floatingType(resultType({y, widths}));
  DType wide = computeType(dtype);
  Tensor heights =
      betweenNeighbours(b, y, dim, wide, [](Scalar x, Scalar next) { return (x + next) * 0.5; });
  Tensor areas =
      pointwise(b, {heights, widths}, wide, wide, [](const Scalars &x) { return x[0] * x[1]; });
  return Reduction(areas.shape(), {dim}, false).apply(b, Combine::Sum, dtype, areas);
}
const Op kTrapezoid({"trapezoid.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor",
                     "trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor",
                     "trapz.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor",
                     "trapz.dx(Tensor y, *, float dx=1.0, int dim=-1) -> Tensor"},
                    {dtypes("y", kWideNumbers), dtypes("x", kWideNumbers), ranks("y", 1)},
                    trapezoid);

/// The slope of the parabola through three neighbouring samples. At an edge of order 1, that of a
/// line.
Tensor slopeAlong(Builder &b, const Tensor &self, const Operand &spacing, size_t axis,
                  int64_t edgeOrder) {
  Expr count = self.size(axis);
  b.guard(isLess(edgeOrder, count), "each dimension must be longer than edge_order");
  DType dtype = floatingType(resultType({self, spacing}));
  Shape line{count};
  guardBroadcast(b, spacing.shape(), line);
  return b.map(self.shape(), dtype, [&](const Index &at) {
    auto distanceTo = [&](Expr to, Expr from) {
      if (spacing.tensor())
        return spacing({to}, line, computeType(dtype)) - spacing({from}, line, computeType(dtype));
      return Scalar::of(to - from, dtype) * spacing({}, {}, computeType(dtype));
    };
    auto sample = [&](Expr position) { return self(replaced(at, axis, position)); };
    auto secant = [&](Expr first) {
      DType wide = computeType(dtype);
      return (cast(sample(first + 1), wide) - cast(sample(first), wide)) /
             distanceTo(first + 1, first);
    };
    Expr here = at[axis];
    Expr first = max(min(here - 1, count - 3), 0);
    Scalar curvature = (secant(first + 1) - secant(first)) / distanceTo(first + 2, first);
    Scalar slope =
        secant(first) + curvature * (distanceTo(here, first) + distanceTo(here, first + 1));
    // Where PyTorch takes a plain difference, integers wrap and the sample itself is not read.
    Expr before = max(here - 1, 0);
    Expr after = min(here + 1, count - 1);
    Scalar rise = cast(cast(sample(after) - sample(before), self.dtype()), computeType(dtype));
    Expr isCurved = select(isWithin(here - 1, count - 2), Expr(spacing.tensor().has_value()),
                           Expr(edgeOrder == 2));
    return select(holds(isCurved), slope, rise / distanceTo(after, before));
  });
}

Tensors gradient(Builder &b, const Tensor &self, const Operands &spacings,
                 const std::optional<Ints> &dims, int64_t edgeOrder) {
  require(edgeOrder == 1 || edgeOrder == 2, "edge_order is ", edgeOrder);
  Tensors slopes;
  for (int64_t dim : dims.value_or(firstAxes(self.rank()))) {
    Operand spacing =
        spacings.empty() ? Number{1} : spacings.at(spacings.size() == 1 ? 0 : slopes.size());
    slopes.push_back(slopeAlong(b, self, spacing, wrapAxis(dim, self.rank()), edgeOrder));
  }
  return slopes;
}
const Op kGradient(spell({"gradient.scalarint(Tensor self, *, Scalar? spacing=None, int? dim=None",
                          "gradient.scalararray(Tensor self, *, Scalar spacing, int[] dim",
                          "gradient.array(Tensor self, *, int[] dim",
                          "gradient.scalarrayint(Tensor self, *, Scalar[] spacing, int? dim=None",
                          "gradient.scalarrayarray(Tensor self, *, Scalar[] spacing, int[] dim",
                          "gradient.tensorarrayint(Tensor self, *, Tensor[] spacing, int? dim=None",
                          "gradient.tensorarray(Tensor self, *, Tensor[] spacing, int[] dim"},
                         {", int edge_order=1) -> Tensor[]"}),
                   {dtypes("self", kNumbers), dtypes("spacing", kWideNumbers), ranks("self", 1),
                    ranks("spacing", 1, 1)},
                   gradient);

} // namespace
} // namespace pumice::ops
