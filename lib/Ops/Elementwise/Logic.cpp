// Comparisons, logic, bitwise operators and choices.
#include "Common/Lowering.h"
#include "Elementwise/Families.h"

namespace pumice::ops {
namespace {

Tensor compare(Builder &b, const Operand &self, const Operand &other, BinaryFunction function) {
  DType dtype = resultType({self, other});
  return pointwise(b, {self, other}, dtype == DType::Bool ? DType::I32 : dtype, DType::Bool,
                   [=](const Scalars &x) { return function(x[0], x[1]); });
}

Op comparison(Names names, BinaryFunction function) {
  return {overloadedSchemas(names),
          {outputDTypes(0, kBool)},
          [=](Builder &b, const Operand &self, const Operand &other) {
            return compare(b, self, other, function);
          }};
}
const Op kEq = comparison({"eq"}, [](Scalar x, Scalar y) { return isEqual(x, y); });
const Op kNe = comparison({"ne", "not_equal"}, [](Scalar x, Scalar y) { return ~isEqual(x, y); });
const Op kLt = comparison({"lt", "less"}, [](Scalar x, Scalar y) { return isLess(x, y); });
const Op kLe = comparison({"le", "less_equal"}, [](Scalar x, Scalar y) { return isAtMost(x, y); });
const Op kGt = comparison({"gt", "greater"}, [](Scalar x, Scalar y) { return isLess(y, x); });
const Op kGe =
    comparison({"ge", "greater_equal"}, [](Scalar x, Scalar y) { return isAtMost(y, x); });

const Op kIsClose("isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool "
                  "equal_nan=False) -> Tensor",
                  {outputDTypes(0, kBool)},
                  [](Builder &b, const Tensor &self, const Tensor &other, Number rtol, Number atol,
                     bool equalNan) {
                    DType dtype = floatingType(resultType({self, other}));
                    return pointwise(b, {self, other}, dtype, DType::Bool, [&](const Scalars &x) {
                      Scalar error = abs(cast(x[0] - x[1], dtype));
                      Scalar share = abs(cast(rtol.as(computeType(dtype)) * x[1], dtype));
                      Scalar allowed = cast(atol.as(dtype) + share, dtype);
                      Scalar close =
                          isEqual(x[0], x[1]) | (~isInfinite(error) & isAtMost(error, allowed));
                      return equalNan ? close | (isNan(x[0]) & isNan(x[1])) : close;
                    });
                  });

/// A test of real numbers, which integers take as well.
Op predicate(Names names, UnaryFunction function) {
  return {unarySchemas(names), {outputDTypes(0, kBool)}, [=](Builder &b, const Tensor &self) {
            return b.map(self.shape(), DType::Bool, [&](const Index &at) {
              return function(isFloating(self.dtype()) ? self(at) : cast(self(at), DType::F32));
            });
          }};
}
const Op kIsNan = predicate({"isnan"}, isNan);
const Op kIsInf = predicate({"isinf"}, isInfinite);
const Op kIsFinite =
    predicate({"isfinite"}, [](Scalar x) { return isLess(abs(x), infinityLike(x)); });
const Op kIsPosInf = predicate({"isposinf"}, [](Scalar x) { return isEqual(x, infinityLike(x)); });
const Op kIsNegInf = predicate({"isneginf"}, [](Scalar x) { return isEqual(x, -infinityLike(x)); });
const Op kIsReal = predicate({"isreal"}, [](Scalar) { return Scalar::boolean(true); });
const Op kSignBit = predicate({"signbit"}, [](Scalar x) { return isLess(bitcast(x), 0); });

Op logical(std::string_view name, BinaryFunction function) {
  return {binarySchemas({name}),
          {outputDTypes(0, kBool)},
          [=](Builder &b, const Operand &self, const Operand &other) {
            return pointwise(b, {self, other}, DType::Bool, DType::Bool,
                             [=](const Scalars &x) { return function(x[0], x[1]); });
          }};
}
Scalar bitAnd(Scalar x, Scalar y) { return x & y; }
Scalar bitOr(Scalar x, Scalar y) { return x | y; }
Scalar bitXor(Scalar x, Scalar y) { return x ^ y; }
Scalar bitNot(Scalar x) { return ~x; }
const Op kLogicalAnd = logical("logical_and", bitAnd);
const Op kLogicalOr = logical("logical_or", bitOr);
const Op kLogicalXor = logical("logical_xor", bitXor);
const Op kLogicalNot(unarySchemas({"logical_not"}), {outputDTypes(0, kBool)},
                     [](Builder &b, const Tensor &self) {
                       return mapElements(b, self, DType::Bool, bitNot);
                     });

Op bitwise(std::string_view name, std::string_view pythonName, BinaryFunction function) {
  std::string reversed = concat(name, ".Scalar_Tensor(Scalar self, Tensor other) -> Tensor");
  return closedBinary(overloadedSchemas({name, pythonName}, {reversed}), kBitwise, function);
}
const Op kBitwiseAnd = bitwise("bitwise_and", "__and__", bitAnd);
const Op kBitwiseOr = bitwise("bitwise_or", "__or__", bitOr);
const Op kBitwiseXor = bitwise("bitwise_xor", "__xor__", bitXor);
const Op kBitwiseNot = closedUnary({"bitwise_not"}, kBitwise, bitNot);

Op shift(std::string_view name, std::string_view pythonName, BinaryFunction function) {
  std::vector<std::string> schemas = overloadedSchemas({pythonName});
  for (std::string_view signature : {".Tensor(Tensor self, Tensor other) -> Tensor",
                                     ".Tensor_Scalar(Tensor self, Scalar other) -> Tensor",
                                     ".Scalar_Tensor(Scalar self, Tensor other) -> Tensor"})
    schemas.push_back(concat(name, signature));
  return closedBinary(schemas, kIntegers, function);
}
const Op kLeftShift =
    shift("bitwise_left_shift", "__lshift__", [](Scalar x, Scalar y) { return x << y; });
const Op kRightShift =
    shift("bitwise_right_shift", "__rshift__", [](Scalar x, Scalar y) { return x >> y; });

const Op kHeaviside =
    closedBinary({"heaviside(Tensor self, Tensor values) -> Tensor"}, kNumbers | kBool,
                 [](Scalar x, Scalar atZero) {
                   if (x.type() == DType::Bool)
                     return x | atZero;
                   return select(isEqual(x, 0), atZero, cast(isLess(0, x), x.type()));
                 });

Tensor choose(Builder &b, const Tensor &condition, const Operand &ifTrue, const Operand &ifFalse,
              DType dtype) {
  Shape shape =
      broadcastShapes(b, condition.shape(), broadcastShapes(b, ifTrue.shape(), ifFalse.shape()));
  Operand first = withoutFloat64(b, ifTrue, dtype);
  Operand second = withoutFloat64(b, ifFalse, dtype);
  return b.map(shape, dtype, [&](const Index &at) {
    return select(Operand(condition)(at, shape, DType::Bool), first(at, shape, dtype),
                  second(at, shape, dtype));
  });
}
const Op kWhere({"where.self(Tensor condition, Tensor self, Tensor other) -> Tensor",
                 "where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor",
                 "where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor",
                 "where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor"},
                {dtypes("condition", {DType::Bool, DType::U8})},
                [](Builder &b, const Tensor &condition, const Operand &self, const Operand &other) {
                  return choose(b, condition, self, other, resultType({self, other}));
                });
const Op kMaskedFill({"masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor",
                      "masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor"},
                     kIsLinear, {dtypes("mask", kBool), ranks("value", 0, 0)},
                     [](Builder &b, const Tensor &self, const Tensor &mask, const Operand &value) {
                       return choose(b, mask, value, self, self.dtype());
                     });

} // namespace
} // namespace pumice::ops
