// Sums, products, quotients and powers.
#include "Common/Lowering.h"
#include "Elementwise/Families.h"

#include <bit>

namespace pumice::ops {
namespace {

/// For booleans, PyTorch's sum is "or" and its product is "and".
Scalar plus(Scalar x, Scalar y) { return x.type() == DType::Bool ? x | y : x + y; }
Scalar times(Scalar x, Scalar y) { return x.type() == DType::Bool ? x & y : x * y; }
Scalar scaledBy(Number factor, Scalar x) {
  return factor.constant() == 1 ? x : times(factor.as(x.type()), x);
}

Tensor addScaled(Builder &b, const Operand &self, const Operand &other, Number alpha) {
  DType dtype = resultType({self, other});
  return pointwise(b, {self, other}, arithmeticType(dtype), dtype,
                   [&](const Scalars &x) { return plus(x[0], scaledBy(alpha, x[1])); });
}

Tensor subtractScaled(Builder &b, const Operand &self, const Operand &other, Number alpha) {
  DType dtype = resultType({self, other});
  return pointwise(b, {self, other}, arithmeticType(dtype), dtype,
                   [&](const Scalars &x) { return x[0] - scaledBy(alpha, x[1]); });
}

std::vector<std::string> schemasWithAlpha(Names names) {
  return spell(names, {".Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
                       ".Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor"});
}
const Op kAdd(schemasWithAlpha({"add"}), {}, addScaled);
const Op kSub(schemasWithAlpha({"sub", "subtract"}), {outputDTypes(0, kNumbers)}, subtractScaled);
const Op kRsub(schemasWithAlpha({"rsub"}), {outputDTypes(0, kNumbers)},
               [](Builder &b, const Operand &self, const Operand &other, Number alpha) {
                 return subtractScaled(b, other, self, alpha);
               });
const Op kMul = closedBinary(overloadedSchemas({"mul", "multiply"}), kNumbers | kBool, times);

/// An operator that fails the call when it divides an integer by zero.
Tensor division(Builder &b, const Operand &self, const Operand &other, BinaryFunction function) {
  DType dtype = resultType({self, other});
  require(dtype != DType::Bool, "booleans have no integer division");
  return pointwise(b, {self, other}, arithmeticType(dtype), dtype, [&](const Scalars &x) {
    Scalar result = function(x[0], x[1]);
    return isFloating(dtype) ? result : b.check(result, ~isEqual(x[1], 0), "division by zero");
  });
}

Tensor divide(Builder &b, const Operand &self, const Operand &other,
              const std::optional<std::string> &mode) {
  if (mode == "floor")
    return division(b, self, other, floorDivide);
  require(!mode || mode == "trunc", "rounding_mode is '", mode.value_or(""), "'");
  DType dtype = resultType({self, other});
  if (mode && !isFloating(dtype))
    return division(b, self, other, [](Scalar x, Scalar y) { return x / y; });
  dtype = floatingType(dtype);
  return pointwise(b, {self, other}, computeType(dtype), dtype, [&](const Scalars &x) {
    return mode ? trunc(cast(x[0] / x[1], dtype)) : x[0] / x[1];
  });
}
const Op kDivWithMode(
    spell({"div", "divide"},
          {".Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
           ".Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor"}),
    {outputDTypes(0, kNumbers)}, divide);
const Op kDiv = realBinary(overloadedSchemas({"div", "divide", "true_divide"}),
                           [](Scalar x, Scalar y) { return x / y; });

Op divisionOp(const std::vector<std::string> &schemas, BinaryFunction function) {
  return {schemas,
          {outputDTypes(0, kNumbers)},
          [=](Builder &b, const Operand &self, const Operand &other) {
            return division(b, self, other, function);
          }};
}
const Op kFloorDivide = divisionOp({"floor_divide(Tensor self, Tensor other) -> Tensor",
                                    "floor_divide.Scalar(Tensor self, Scalar other) -> Tensor"},
                                   floorDivide);
const Op kFmod = divisionOp(overloadedSchemas({"fmod"}), [](Scalar x, Scalar y) { return x % y; });
const Op kRemainder =
    divisionOp(overloadedSchemas({"remainder"},
                                 {"remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor"}),
               floorRemainder);

/// By repeated squaring, which wraps as PyTorch's does. `bits` bounds the exponent's length.
Scalar integerPower(Scalar base, Scalar exponent, int64_t bits) {
  Scalar result = Scalar::integer(1, base.type());
  Scalar square = base;
  for (int64_t bit = 0; bit < bits; ++bit) {
    result = select(isEqual((exponent >> bit) & 1, 0), result, result * square);
    square = square * square;
  }
  Scalar inverse = select(isEqual(abs(base), 1), select(isEqual(exponent & 1, 0), 1, base), 0);
  return select(isLess(exponent, 0), inverse, result);
}

/// For a Python number, PyTorch takes square roots, which differ from `pow` at -inf and -0.
Scalar powerOfNumber(Scalar base, Scalar exponent) {
  return select(isEqual(exponent, 0.5), sqrt(base),
                select(isEqual(exponent, -0.5), rsqrt(base), pow(base, exponent)));
}

Tensor power(Builder &b, const Operand &self, const Operand &exponent, DType dtype) {
  if (dtype == DType::Bool)
    return pointwise(b, {self, exponent}, dtype, dtype,
                     [](const Scalars &x) { return x[0] | ~x[1]; });
  return pointwise(b, {self, exponent}, arithmeticType(dtype), dtype, [&](const Scalars &x) {
    std::optional<double> constant = x[1].constant();
    if (isFloating(dtype) && constant)
      return powerOf(x[0], *constant);
    if (isFloating(dtype))
      return exponent.tensor() ? pow(x[0], x[1]) : powerOfNumber(x[0], x[1]);
    int64_t bits = std::bit_width(static_cast<uint64_t>(std::max(constant.value_or(0), 0.0)));
    return integerPower(x[0], x[1], constant ? bits : 8 * byteSize(dtype));
  });
}

std::vector<std::string> powerSchemas(std::string_view name) {
  return spell({name}, {".Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
                        ".Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor",
                        ".Scalar(Scalar self, Tensor exponent) -> Tensor"});
}
const Op kPow(powerSchemas("pow"), {},
              [](Builder &b, const Operand &self, const Operand &exponent) {
                return power(b, self, exponent, resultType({self, exponent}));
              });
const Op kFloatPower(powerSchemas("float_power"), {outputDTypes(0, {DType::F64})},
                     [](Builder &b, const Operand &self, const Operand &exponent) {
                       return power(b, self, exponent, DType::F64);
                     });
const Op kSquare(unarySchemas({"square"}), {}, [](Builder &b, const Tensor &self) {
  return power(b, self, Number{2}, resultType({self, Number{2}}));
});

Op accumulatingOp(std::string_view name, BinaryFunction function, DTypeSet allowed) {
  return {
      concat(name, "(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor"),
      {outputDTypes(0, allowed)},
      [=](Builder &b, const Tensor &self, const Tensor &first, const Tensor &second, Number value) {
        DType dtype = resultType({self, first, second});
        return pointwise(b, {self, first, second}, dtype, dtype, [&](const Scalars &x) {
          return x[0] + function(scaledBy(value, x[1]), x[2]);
        });
      }};
}
const Op kAddcmul = accumulatingOp("addcmul", times, kNumbers);
const Op kAddcdiv = accumulatingOp("addcdiv", [](Scalar x, Scalar y) { return x / y; }, kFloats);

const Op kLerp({"lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor",
                "lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor"},
               {dtypes("self", kFloats)},
               [](Builder &b, const Tensor &self, const Tensor &end, const Operand &weight) {
                 DType dtype = resultType({self, end, weight});
                 return pointwise(b, {self, end, weight}, computeType(dtype), dtype,
                                  [](const Scalars &x) {
                                    Scalar span = x[1] - x[0];
                                    return select(isLess(abs(x[2]), 0.5), x[0] + x[2] * span,
                                                  x[1] - span * (1 - x[2]));
                                  });
               });

const Op
    kAddr("addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          readingAnywhere(), {ranks("self", 0, 2), ranks("vec1", 1, 1), ranks("vec2", 1, 1)},
          [](Builder &b, const Tensor &self, const Tensor &column, const Tensor &row, Number beta,
             Number alpha) {
            DType dtype = resultType({self, column, row});
            return pointwise(b, {self, unsqueeze(b, column, 1), row}, dtype, dtype,
                             [&](const Scalars &x) {
                               Scalar outer = times(scaledBy(alpha, x[1]), x[2]);
                               return select(holds(isEqual(beta.value, 0)), outer,
                                             plus(scaledBy(beta, x[0]), outer));
                             });
          });

Tensor multiply(Builder &b, const Tensor &self, const Tensor &other, DType dtype) {
  return pointwise(b, {self, other}, dtype, dtype,
                   [](const Scalars &x) { return times(x[0], x[1]); });
}
const Op kOuter(spell({"outer", "ger"}, {"(Tensor self, Tensor vec2) -> Tensor"}), kIsProduct,
                {ranks("self", 1, 1), ranks("vec2", 1, 1)},
                [](Builder &b, const Tensor &self, const Tensor &row) {
                  return multiply(b, unsqueeze(b, self, 1), row, resultType({self, row}));
                });

const Op kKron(binarySchemas({"kron"}), kIsProduct, {},
               [](Builder &b, const Tensor &self, const Tensor &other) {
                 size_t rank = std::max(self.rank(), other.rank());
                 Shape blocks = joined(Shape(rank - self.rank(), 1), self.shape());
                 Shape cells = joined(Shape(rank - other.rank(), 1), other.shape());
                 Shape left;
                 Shape right;
                 Shape shape;
                 for (size_t axis = 0; axis < rank; ++axis) {
                   left = joined(left, {blocks[axis], 1});
                   right = joined(right, {1, cells[axis]});
                   shape.push_back(blocks[axis] * cells[axis]);
                 }
                 DType dtype = promoteTypes(self.dtype(), other.dtype());
                 return reshape(
                     b, multiply(b, reshape(b, self, left), reshape(b, other, right), dtype),
                     shape);
               });

} // namespace
} // namespace pumice::ops
