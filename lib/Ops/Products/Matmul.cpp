// Matrix products.
#include "Common/Lowering.h"
#include "Common/Products.h"
#include "Linalg/Elimination.h"

namespace pumice::ops {
namespace {

Tensor multiplyMatrices(Builder &b, const Tensor &self, const Tensor &other) {
  require(self.dtype() == other.dtype(), "it multiplies ", self.dtype(), " by ", other.dtype());
  return matmul(b, self, other, self.dtype());
}
const Op kMatmul(spell({"matmul", "linalg_matmul"}, {"(Tensor self, Tensor other) -> Tensor"}),
                 kIsProduct, {ranks("self", 1), ranks("other", 1), dtypes("self", kNumbers)},
                 multiplyMatrices);
const Op kMm("mm(Tensor self, Tensor mat2) -> Tensor", kIsProduct,
             {ranks("self", 2, 2), ranks("mat2", 2, 2), dtypes("self", kNumbers)},
             multiplyMatrices);
const Op kBmm("bmm(Tensor self, Tensor mat2) -> Tensor", kIsProduct,
              {ranks("self", 3, 3), ranks("mat2", 3, 3), dtypes("self", kNumbers)},
              multiplyMatrices);
const Op kMv("mv(Tensor self, Tensor vec) -> Tensor", kIsProduct,
             {ranks("self", 2, 2), ranks("vec", 1, 1), dtypes("self", kNumbers)}, multiplyMatrices);
const Op kDot({"vdot(Tensor self, Tensor other) -> Tensor",
               "dot(Tensor self, Tensor tensor) -> Tensor"},
              kIsProduct, {ranks("self", 1, 1), ranks("other", 1, 1), dtypes("self", kNumbers)},
              multiplyMatrices);
const Op kIntegerMm("_int_mm(Tensor self, Tensor mat2) -> Tensor",
                    {ranks("self", 2, 2), ranks("mat2", 2, 2),
                     dtypes("self", {DType::U8, DType::I8}), dtypes("mat2", {DType::I8})},
                    [](Builder &b, const Tensor &self, const Tensor &other) {
                      return matmul(b, self, other, DType::I32);
                    });

const Op kMultiDot({"linalg_multi_dot(Tensor[] tensors) -> Tensor",
                    "chain_matmul(Tensor[] matrices) -> Tensor"},
                   {ranks("tensors", 1, 2), dtypes("tensors", kNumbers)},
                   [](Builder &b, const Tensors &factors) {
                     Tensor result = factors.at(0);
                     for (const Tensor &factor : std::span(factors).subspan(1))
                       result = multiplyMatrices(b, result, factor);
                     return result;
                   });

Tensor matrixPower(Builder &b, const Tensor &self, int64_t n) {
  if (n < 0) {
    require(kFactorable.contains(self.dtype()), "a negative power needs f32 or f64");
    Tensor inverse = inverseOf(b, self);
    return n == -1 ? inverse : multiplyMatrices(b, inverse, matrixPower(b, inverse, -(n + 1)));
  }
  if (n == 0)
    return b.map(self.shape(), self.dtype(),
                 [](const Index &at) { return holds(isEqual(at.back(), at[at.size() - 2])); });
  if (n == 1)
    return self;
  Tensor even = matrixPower(b, multiplyMatrices(b, self, self), n / 2);
  return n % 2 == 0 ? even : multiplyMatrices(b, even, self);
}
const Op kMatrixPower(spell({"matrix_power", "linalg_matrix_power"},
                            {"(Tensor self, int n) -> Tensor"}),
                      {ranks("self", 2), dtypes("self", kNumbers)}, matrixPower);

/// `beta * bias`. A beta of 0 hides even a NaN.
Addend biasOf(Builder &b, const MaybeTensor &bias, DType dtype, Number beta = {1}) {
  if (!bias || beta.constant() == 0)
    return {};
  return [&b, dtype, beta, tensor = *bias](const Index &at, const Shape &shape) {
    guardBroadcast(b, tensor.shape(), shape);
    Scalar element = Operand(tensor)(at, shape, dtype);
    if (beta.constant() == 1)
      return element;
    return select(holds(isEqual(beta.value, 0)), 0, element * beta.as(dtype));
  };
}

/// beta * self + alpha * the product that `multiply` makes in a dtype and with an addend.
Tensor addToProduct(Builder &b, const Tensor &self, Number beta, Number alpha,
                    const std::function<Tensor(DType, const Addend &)> &multiply) {
  DType dtype = self.dtype();
  Addend bias = biasOf(b, self, dtype, beta);
  if (alpha.constant() == 1)
    return multiply(dtype, bias);
  Tensor result = multiply(computeType(dtype), {});
  return b.map(result.shape(), dtype, [&](const Index &at) {
    // As in BLAS, a factor of 0 leaves the product unread, even if it is not finite.
    Scalar scaled = select(isEqual(alpha.as(dtype), 0), 0, result(at) * alpha.as(dtype));
    return bias ? scaled + bias(at, result.shape()) : scaled;
  });
}

Tensor addMatmul(Builder &b, const Tensor &self, const Tensor &lhs, const Tensor &rhs, Number beta,
                 Number alpha) {
  return addToProduct(b, self, beta, alpha, [&](DType dtype, const Addend &bias) {
    return matmul(b, lhs, rhs, dtype, bias);
  });
}
const Op kAddmm(
    "addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    readingAnywhere(kIsProduct),
    {ranks("mat1", 2, 2), ranks("mat2", 2, 2), dtypes("self", kNumbers)}, addMatmul);
const Op
    kAddmv("addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
           readingAnywhere(), {ranks("mat", 2, 2), ranks("vec", 1, 1), dtypes("self", kNumbers)},
           addMatmul);
const Op kBaddbmm("baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar "
                  "alpha=1) -> Tensor",
                  readingAnywhere(kIsProduct),
                  {ranks("batch1", 3, 3), ranks("batch2", 3, 3), dtypes("self", kNumbers)},
                  addMatmul);
const Op kAddbmm(
    "addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    readingAnywhere(), {ranks("batch1", 3, 3), ranks("batch2", 3, 3), dtypes("self", kNumbers)},
    [](Builder &b, const Tensor &self, const Tensor &lhs, const Tensor &rhs, Number beta,
       Number alpha) {
      return addToProduct(b, self, beta, alpha, [&](DType dtype, const Addend &bias) {
        return contractLabels(b, {lhs, {0, 1, 2}}, {rhs, {0, 2, 3}}, {1, 3}, dtype, bias);
      });
    });

/// Contracts the axes `lhsDims` with `rhsDims`. The other axes of `lhs`, then those of `rhs`,
/// remain.
Tensor tensordot(Builder &b, const Tensor &lhs, const Tensor &rhs, const Ints &lhsDims,
                 const Ints &rhsDims, const Addend &addend) {
  require(lhsDims.size() == rhsDims.size(), "the lists of dimensions differ in length");
  Labels result = firstAxes(lhs.rank() + rhs.rank());
  Labelled left{lhs, firstAxes(lhs.rank())};
  Labelled right{rhs, {result.begin() + static_cast<ptrdiff_t>(lhs.rank()), result.end()}};
  for (size_t pair = 0; pair < lhsDims.size(); ++pair) {
    int64_t shared = left.labels.at(wrapAxis(lhsDims[pair], lhs.rank()));
    std::erase(result, shared);
    std::erase(result, std::exchange(right.labels.at(wrapAxis(rhsDims[pair], rhs.rank())), shared));
  }
  return contractLabels(b, left, right, result, resultType({lhs, rhs}), addend);
}
const Op
    kTensordot("tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor",
               kIsProduct, {dtypes("self", kNumbers)},
               [](Builder &b, const Tensor &self, const Tensor &other, const Ints &first,
                  const Ints &second) { return tensordot(b, self, other, first, second, {}); });

Tensor linear(Builder &b, const Tensor &input, const Tensor &weight, const MaybeTensor &bias) {
  sameSize(b, input.shape().back(), weight.shape().back());
  return tensordot(b, input, weight, {-1}, {-1}, biasOf(b, bias, input.dtype()));
}
const Op kLinear("linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", kIsProduct,
                 {ranks("input", 1), ranks("weight", 1, 2), dtypes("input", kNumbers)}, linear);
const Op kInner("inner(Tensor self, Tensor other) -> Tensor", kIsProduct, {},
                [](Builder &b, const Tensor &self, const Tensor &other) {
                  return self.rank() == 0 || other.rank() == 0
                             ? tensordot(b, self, other, {}, {}, {})
                             : linear(b, self, other, {});
                });

const Op kBilinear(
    "bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
    {ranks("input1", 1), ranks("input2", 1), ranks("weight", 3, 3), dtypes("input1", kNumbers)},
    [](Builder &b, const Tensor &first, const Tensor &second, const Tensor &weight,
       const MaybeTensor &bias) {
      Tensor rows = tensordot(b, first, weight, {-1}, {1}, {});
      Labels result = firstAxes(first.rank());
      Labels columns = result;
      ++columns.back();
      return contractLabels(b, {rows, firstAxes(rows.rank())}, {second, columns}, result,
                            first.dtype(), biasOf(b, bias, first.dtype()));
    });

const Op kVecdot(
    "linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor", {dtypes("x", kFloats)},
    [](Builder &b, const Tensor &x, const Tensor &y, int64_t dim) {
      Tensor terms = pointwise(b, {x, y}, x.dtype(), computeType(x.dtype()),
                               [](const Scalars &pair) { return pair[0] * pair[1]; });
      return Reduction(terms.shape(), {dim}, false).apply(b, Combine::Sum, x.dtype(), terms);
    });

/// Without `dim`, the first axis of size 3.
Tensor crossProduct(Builder &b, const Tensor &self, const Tensor &other,
                    std::optional<int64_t> dim) {
  size_t axis = wrapAxis(dim.value_or(0), self.rank());
  for (; !dim && axis + 1 < self.rank() && self.size(axis) != Expr(3); ++axis)
    b.guard(negation(isEqual(self.size(axis), 3)),
            "a size of 3 would change the axis of the cross product");
  sameSize(b, sameSize(b, self.size(axis), other.size(axis)), 3);
  Shape shape = broadcastShapes(b, self.shape(), other.shape());
  return b.map(shape, self.dtype(), [&](const Index &at) {
    auto ahead = [&](const Operand &x, int64_t steps) {
      return x(replaced(at, axis, mod(at[axis] + steps, 3)), shape, self.dtype());
    };
    return ahead(self, 1) * ahead(other, 2) - ahead(self, 2) * ahead(other, 1);
  });
}
const Op kCross({"cross(Tensor self, Tensor other, int? dim=None) -> Tensor",
                 "linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor"},
                {ranks("self", 1), dtypes("self", kNumbers)}, crossProduct);

} // namespace
} // namespace pumice::ops
