#include "Elementwise/Families.h"

#include "Common/Pointwise.h"

namespace pumice::ops {

std::vector<std::string> unarySchemas(Names names) {
  return spell(names, {"(Tensor self) -> Tensor"});
}

std::vector<std::string> binarySchemas(Names names) {
  return spell(names, {"(Tensor self, Tensor other) -> Tensor"});
}

std::vector<std::string> overloadedSchemas(Names names, Names others) {
  std::vector<std::string> schemas = spell(names, {".Tensor(Tensor self, Tensor other) -> Tensor",
                                                   ".Scalar(Tensor self, Scalar other) -> Tensor"});
  schemas.insert(schemas.end(), others.begin(), others.end());
  return schemas;
}

Op realUnary(Names names, UnaryFunction function) {
  return {unarySchemas(names), {outputDTypes(0, kFloats)}, [=](Builder &b, const Tensor &self) {
            return mapElements(b, self, floatingType(self.dtype()), function);
          }};
}

Op realBinary(const std::vector<std::string> &schemas, BinaryFunction function) {
  return {schemas,
          {outputDTypes(0, kFloats)},
          [=](Builder &b, const Operand &self, const Operand &other) {
            DType dtype = floatingType(resultType({self, other}));
            return pointwise(b, {self, other}, computeType(dtype), dtype,
                             [=](const Scalars &x) { return function(x[0], x[1]); });
          }};
}

Op closedUnary(Names names, DTypeSet allowed, UnaryFunction function,
               const OperatorTraits &traits) {
  return {
      unarySchemas(names), traits, {dtypes("self", allowed)}, [=](Builder &b, const Tensor &self) {
        return mapElements(b, self, self.dtype(), function);
      }};
}

Op closedBinary(const std::vector<std::string> &schemas, DTypeSet allowed,
                BinaryFunction function) {
  return {schemas,
          {outputDTypes(0, allowed)},
          [=](Builder &b, const Operand &self, const Operand &other) {
            DType dtype = resultType({self, other});
            return pointwise(b, {self, other}, arithmeticType(dtype), dtype,
                             [=](const Scalars &x) { return function(x[0], x[1]); });
          }};
}

Scalar nanLike(Scalar x) {
  return Scalar::real(std::numeric_limits<double>::quiet_NaN(), x.type());
}

Scalar powerOf(Scalar x, double exponent) {
  if (exponent == 0)
    return Scalar::real(1, x.type());
  if (exponent == 1 || exponent == 2 || exponent == 3)
    return exponent == 1 ? x : powerOf(x, exponent - 1) * x;
  if (exponent == -1 || exponent == -2)
    return 1 / powerOf(x, -exponent);
  if (exponent == 0.5)
    return sqrt(x);
  return exponent == -0.5 ? rsqrt(x) : pow(x, exponent);
}

Scalar softplus(Scalar x) { return max(x, 0) + log1p(exp(-abs(x))); }

Scalar timesLogarithm(Scalar x, Scalar y, Scalar operand) {
  return select(isEqual(x, 0) & ~isNan(operand), 0, x * y);
}

} // namespace pumice::ops
