// Operators that make a tensor from numbers.
#include "Common/Lowering.h"

#include <numbers>

namespace pumice::ops {
namespace {

using MaybeDType = std::optional<DType>;

/// Ends the schemas with the options that every factory takes.
std::vector<std::string> withOptions(std::initializer_list<std::string_view> heads,
                                     bool hasMemoryFormat = false) {
  return spell(
      heads, {concat(", *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
                     "bool? pin_memory=None",
                     hasMemoryFormat ? ", MemoryFormat? memory_format=None" : "", ") -> Tensor")});
}

const Op kFull(withOptions({"full(SymInt[] size, Scalar fill_value"}), kIsLinear, {},
               [](Builder &b, const Shape &sizes, Number value, MaybeDType dtype) {
                 return full(b, sizes, dtype.value_or(value.dtype()), value);
               });
const Op kFullLike(withOptions({"full_like(Tensor self, Scalar fill_value"}, true), kIsLinear, {},
                   [](Builder &b, const Tensor &self, Number value, MaybeDType dtype) {
                     return full(b, self.shape(), dtype.value_or(self.dtype()), value);
                   });
const Op
    kNewFull(withOptions({"new_full(Tensor self, SymInt[] size, Scalar fill_value"}), kIsLinear, {},
             [](Builder &b, const Tensor &self, const Shape &sizes, Number value,
                MaybeDType dtype) { return full(b, sizes, dtype.value_or(self.dtype()), value); });
const Op kScalarTensor(withOptions({"scalar_tensor(Scalar s"}), kIsLinear, {},
                       [](Builder &b, Number value, MaybeDType dtype) {
                         return full(b, {}, dtype.value_or(DType::F32), value);
                       });

const Op kInferredScalarTensor(
    "prims::scalar_tensor(Scalar s, *, ScalarType? dtype=None, Device? device=None) -> Tensor", {},
    [](Builder &b, Number value, MaybeDType dtype) {
      return full(b, {}, dtype.value_or(value.dtype()), value);
    });
const Op kShapeAsTensor("_shape_as_tensor(Tensor self) -> Tensor", {},
                        [](Builder &b, const Tensor &self) {
                          return b.map({self.rank()}, DType::I64, [&](const Index &at) {
                            Expr size = 0;
                            for (size_t axis = 0; axis < self.rank(); ++axis)
                              size += isEqual(at[0], axis) * self.size(axis);
                            return Scalar::of(size, DType::I64);
                          });
                        });

/// Zeros have the same bits in every encoding.
constexpr OperatorTraits traitsOfFill(int64_t value) {
  return {.parts = value == 0 ? PartRule::Moves : PartRule::MakesReals};
}

// The elements of an empty tensor are unspecified, so they are zeros.
Op filled(const std::vector<std::string> &schemas, int64_t value) {
  return {schemas, traitsOfFill(value), {}, [=](Builder &b, const Shape &sizes, MaybeDType dtype) {
            return full(b, sizes, dtype.value_or(DType::F32), {value});
          }};
}
const Op kOnes = filled(withOptions({"ones(SymInt[] size"}), 1);
const Op kZeros =
    filled(withOptions({"zeros(SymInt[] size", "empty_strided(SymInt[] size, SymInt[] stride",
                        "empty_permuted(SymInt[] size, int[] physical_layout"}),
           0);
const Op kEmpty = filled(withOptions({"empty.memory_format(SymInt[] size"}, true), 0);

Op filledLike(const std::vector<std::string> &schemas, int64_t value) {
  return {schemas, traitsOfFill(value), {}, [=](Builder &b, const Tensor &self, MaybeDType dtype) {
            return full(b, self.shape(), dtype.value_or(self.dtype()), {value});
          }};
}
const Op kOnesLike = filledLike(withOptions({"ones_like(Tensor self"}, true), 1);
const Op kZerosLike =
    filledLike(withOptions({"zeros_like(Tensor self", "empty_like(Tensor self"}, true), 0);
const Op kZero("zero(Tensor self) -> Tensor", kMovesElements, {},
               [](Builder &b, const Tensor &self) {
                 return full(b, self.shape(), self.dtype(), {});
               });

Op filledAnew(const std::vector<std::string> &schemas, int64_t value) {
  return {schemas,
          traitsOfFill(value),
          {},
          [=](Builder &b, const Tensor &self, const Shape &sizes, MaybeDType dtype) {
            return full(b, sizes, dtype.value_or(self.dtype()), {value});
          }};
}
const Op kNewOnes = filledAnew(withOptions({"new_ones(Tensor self, SymInt[] size"}), 1);
const Op kNewZeros = filledAnew(
    withOptions({"new_zeros(Tensor self, SymInt[] size", "new_empty(Tensor self, SymInt[] size",
                 "new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride"}),
    0);

const Op kEye(withOptions({"eye.m(SymInt n, SymInt m", "eye(SymInt n"}),
              {.parts = PartRule::MakesReals}, {},
              [](Builder &b, Expr rows, std::optional<Expr> columns, MaybeDType dtype) {
                Shape shape{rows, columns.value_or(rows)};
                b.guard(isAtMost(0, min(shape[0], shape[1])), "a size must not be negative");
                return b.map(shape, dtype.value_or(DType::F32),
                             [](const Index &at) { return holds(isEqual(at[0], at[1])); });
              });

Expr wholePart(Expr number) {
  return number.isReal() ? Expr::apply(ExprKind::Trunc, {number}) : number;
}

Tensor arange(Builder &b, std::optional<Expr> from, Expr end, Expr step, MaybeDType requested) {
  Expr start = from.value_or(0);
  bool isReal = start.isReal() || end.isReal() || step.isReal();
  DType dtype = requested.value_or(isReal ? DType::F32 : DType::I64);
  if (dtype == DType::I64) {
    start = wholePart(start);
    end = wholePart(end);
    step = wholePart(step);
    isReal = false;
  }
  b.guard(either(both(isLess(0, step), isAtMost(start, end)),
                 both(isLess(step, 0), isAtMost(end, start))),
          "step must lead from start toward end");
  Expr length = isReal ? Expr::apply(ExprKind::Ceil, {trueDiv(end - start, step)})
                       : ceilDiv(end - start, step);
  return b.map({max(length, 0)}, dtype, [&](const Index &at) {
    if (!isFloating(dtype) || !(start.isReal() || step.isReal()))
      return Scalar::of(wholePart(start) + at[0] * wholePart(step), dtype);
    return Scalar::of(start, dtype) + Scalar::of(at[0], dtype) * Scalar::of(step, dtype);
  });
}
const Op kArange(withOptions({"arange.start_step(Scalar start, Scalar end, Scalar step=1",
                              "arange.start(Scalar start, Scalar end", "arange(Scalar end"}),
                 {outputDTypes(0, kNumbers)}, arange);

/// Each half counts from its own end, so that both ends are exact. An integer is truncated from a
/// double, whose last bit can decide it, so the arithmetic is PyTorch's step for step.
Tensor spaced(Builder &b, const Operand &start, const Operand &end, Expr steps, DType dtype,
              std::optional<Number> base) {
  b.guard(isAtMost(0, steps), "steps must not be negative");
  DType real = isFloating(dtype) ? computeType(dtype) : DType::F64;
  DType ends = isFloating(dtype) ? real : dtype;
  // The exponent of a lone power is not truncated.
  DType lone = base && !provably(isLess(1, steps)) ? real : ends;
  Operand from = withoutFloat64(b, start, ends), only = withoutFloat64(b, start, lone);
  Operand to = withoutFloat64(b, end, ends);
  return b.map({steps}, dtype, [&](const Index &at) {
    Scalar first = cast(from({}, {}, ends), real);
    Scalar last = cast(to({}, {}, ends), real);
    Scalar step = (last - first) / Scalar::of(max(steps - 1, 1), real);
    auto part = [&](Expr count) { return step * Scalar::of(count, real); };
    Scalar value = select(holds(isLess(at[0], floorDiv(steps, 2))), first + part(at[0]),
                          last - part(steps - 1 - at[0]));
    value = select(holds(isEqual(steps, 1)), cast(only({}, {}, lone), real), value);
    return base ? pow(base->as(real), value) : value;
  });
}

std::vector<std::string> spacedSchemas(std::string_view name, std::string_view rest) {
  auto head = [&](std::string_view ends) { return concat(name, ends, ", int steps", rest); };
  return withOptions({head(".Tensor_Tensor(Tensor start, Tensor end"),
                      head(".Tensor_Scalar(Tensor start, Scalar end"),
                      head(".Scalar_Tensor(Scalar start, Tensor end"),
                      head("(Scalar start, Scalar end")});
}
const Op kLinspace(spacedSchemas("linspace", ""), {ranks("start", 0, 0), ranks("end", 0, 0)},
                   [](Builder &b, const Operand &start, const Operand &end, Expr steps,
                      MaybeDType dtype) {
                     return spaced(b, start, end, steps, dtype.value_or(DType::F32), {});
                   });
const Op kLogspace(spacedSchemas("logspace", ", float base=10.0"),
                   {ranks("start", 0, 0), ranks("end", 0, 0)},
                   [](Builder &b, const Operand &start, const Operand &end, Expr steps, Number base,
                      MaybeDType dtype) {
                     return spaced(b, start, end, steps, dtype.value_or(DType::F32), base);
                   });

/// `shape` maps the position in the window, from 0 to 1, to its weight.
Op windowOp(std::string_view name, Scalar (*shape)(Scalar)) {
  return {withOptions({concat(name, ".periodic(int window_length, bool periodic"),
                       concat(name, "(int window_length")}),
          {outputDTypes(0, kFloats)},
          [=](Builder &b, Expr length, std::optional<bool> periodic, MaybeDType requested) {
            DType dtype = requested.value_or(DType::F32);
            b.guard(isAtMost(0, length), "window_length must not be negative");
            Expr period = periodic.value_or(true) ? length : length - 1;
            return b.map({length}, dtype, [&](const Index &at) {
              Scalar weight = shape(Scalar::of(at[0], dtype) / Scalar::of(period, dtype));
              return select(holds(isEqual(length, 1)), 1, weight);
            });
          }};
}
Scalar cosineOfTurns(Scalar turns) { return cos(turns * (2 * std::numbers::pi)); }
const Op kHann = windowOp("hann_window", [](Scalar t) { return 0.5 - 0.5 * cosineOfTurns(t); });
const Op kHamming =
    windowOp("hamming_window", [](Scalar t) { return 0.54 - 0.46 * cosineOfTurns(t); });
const Op kBlackman = windowOp("blackman_window", [](Scalar t) {
  return 0.42 - 0.5 * cosineOfTurns(t) + 0.08 * cosineOfTurns(2 * t);
});
const Op kBartlett = windowOp("bartlett_window", [](Scalar t) { return 1 - abs(2 * t - 1); });

} // namespace
} // namespace pumice::ops
