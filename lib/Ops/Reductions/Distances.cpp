// Norms of vectors and matrices, and distances.
#include "Common/Lowering.h"
#include "Linalg/SingularValues.h"

#include <cmath>

namespace pumice::ops {
namespace {

Tensor vectorNorm(Builder &b, const Tensor &self, std::optional<double> p, const Ints &dims,
                  bool keepdim, std::optional<DType> requested) {
  DType dtype = requested.value_or(self.dtype());
  return normOf(b, {self.shape(), dims, keepdim}, dtype, p.value_or(2), convert(b, self, dtype));
}
const Op kVectorNorm(
    {"linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, "
     "ScalarType? dtype=None) -> Tensor",
     "norm.Scalar(Tensor self, Scalar p=2) -> Tensor",
     "frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
     "norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype) -> Tensor",
     "norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor",
     "norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType "
     "dtype) -> Tensor"},
    {.parts = PartRule::OfMagnitudes}, {dtypes("self", kFloats), outputDTypes(0, kFloats)},
    vectorNorm);

/// The largest or the smallest singular value (order 2), sum of a column (1) or of a row
/// (infinite).
Tensor matrixNorm(Builder &b, const Tensor &self, double p, const Ints &dims, bool keepdim,
                  std::optional<DType> dtype) {
  require(dims.size() == 2, "dim has ", dims.size(), " items, not 2");
  if (std::abs(p) == 2)
    return singularValueNorm(b, p > 0 ? Combine::Max : Combine::Min,
                             convert(b, self, dtype.value_or(self.dtype())), dims, keepdim);
  require(std::abs(p) == 1 || std::isinf(p), "no matrix norm has the order ", p);
  Tensor sums = vectorNorm(b, self, 1, {dims[std::isinf(p) ? 1 : 0]}, true, dtype);
  Reduction matrices(sums.shape(), dims, keepdim);
  if (matrices.count() == Expr(0))
    return full(b, matrices.shape(), sums.dtype(), {});
  return matrices.apply(b, p > 0 ? Combine::Max : Combine::Min, sums.dtype(), sums);
}
const Op kMatrixNorm(
    "linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, *, "
    "ScalarType? dtype=None) -> Tensor",
    {dtypes("self", kFloats), ranks("self", 2)}, matrixNorm);
const Op kLinalgNorm("linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool "
                     "keepdim=False, *, ScalarType? dtype=None) -> Tensor",
                     {dtypes("self", kFloats)},
                     [](Builder &b, const Tensor &self, std::optional<double> p, Ints dims,
                        bool keepdim, std::optional<DType> dtype) {
                       if (dims.empty())
                         dims = firstAxes(self.rank());
                       return p && dims.size() == 2 ? matrixNorm(b, self, *p, dims, keepdim, dtype)
                                                    : vectorNorm(b, self, p, dims, keepdim, dtype);
                     });
const Op kNamedNorm({"linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool "
                     "keepdim=False, *, ScalarType? dtype=None) -> Tensor",
                     "linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2, -1], "
                     "bool keepdim=False, *, "
                     "ScalarType? dtype=None) -> Tensor"},
                    {dtypes("self", kFloats), ranks("self", 2)},
                    [](Builder &b, const Tensor &self, const std::string &name, const Ints &dims,
                       bool keepdim, std::optional<DType> dtype) {
                      if (name == "nuc")
                        return singularValueNorm(b, Combine::Sum,
                                                 convert(b, self, dtype.value_or(self.dtype())),
                                                 dims.empty() ? Ints{0, 1} : dims, keepdim);
                      require(name == "fro", "no matrix norm is named '", name, "'");
                      return vectorNorm(b, self, 2, dims, keepdim, dtype);
                    });

/// Scales each slice along `dim` by a function of its norm. With no `dim`, the tensor is one slice.
Tensors scaleSlices(Builder &b, const Tensor &self, std::optional<size_t> axis, double p,
                    const std::function<Scalar(Scalar norm, const Index &at)> &factor) {
  Ints others = firstAxes(self.rank());
  if (axis)
    std::erase(others, static_cast<int64_t>(*axis));
  DType wide = computeType(self.dtype());
  Reduction slices(self.shape(), others, true);
  Tensor norms =
      others.empty() ? mapElements(b, self, wide, abs) : normOf(b, slices, wide, p, self);
  return {b.map(self.shape(), self.dtype(),
                [&](const Index &at) {
                  return self(at) * factor(Operand(norms)(at, self.shape(), wide), at);
                }),
          norms};
}
const Op kWeightNorm({"_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor",
                      "_weight_norm_interface(Tensor v, Tensor g, int dim=0) -> (Tensor, Tensor)"},
                     {dtypes("v", kFloats)},
                     [](Builder &b, const Tensor &v, const Tensor &g, int64_t dim) {
                       Tensor gain = expand(b, g, v.shape());
                       auto axis =
                           dim == -1 ? std::nullopt : std::optional(wrapAxis(dim, v.rank()));
                       return scaleSlices(b, v, axis, 2, [&](Scalar norm, const Index &at) {
                         return cast(gain(at), norm.type()) / norm;
                       });
                     });
const Op kRenorm("renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor",
                 {dtypes("self", kFloats), ranks("self", 2)},
                 [](Builder &b, const Tensor &self, double p, int64_t dim, Number limit) {
                   return scaleSlices(
                       b, self, wrapAxis(dim, self.rank()), p, [&](Scalar norm, const Index &) {
                         Scalar largest = limit.as(norm.type());
                         return select(isLess(largest, norm), largest / (norm + 1e-7), 1);
                       });
                 });

const Op kDist("dist(Tensor self, Tensor other, Scalar p=2) -> Tensor", {outputDTypes(0, kFloats)},
               [](Builder &b, const Tensor &self, const Tensor &other, double p) {
                 return distance(b, self, other, p, {}, {}, false);
               });
const Op kPairwiseDistance("pairwise_distance(Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, "
                           "bool keepdim=False) -> Tensor",
                           {dtypes("x1", kWideNumbers)},
                           [](Builder &b, const Tensor &x1, const Tensor &x2, double p, Number eps,
                              bool keepdim) { return distance(b, x1, x2, p, eps, {-1}, keepdim); });

/// The distances along the last axis, as `cdist` and `pdist` take them. Unlike a norm of order 0,
/// theirs passes on a NaN.
Tensor rowDistances(Builder &b, const Tensor &first, const Tensor &second, double p,
                    bool maximumSkipsNan) {
  Shape shape = broadcastShapes(b, first.shape(), second.shape());
  Reduction rows(shape, {-1}, false);
  DType dtype = first.dtype();
  bool isCount = p == 0;
  Tensor norms = normOf(b, rows, dtype, isCount ? 1 : p, [&](const Index &at) {
    Scalar gap = Operand(first)(at, shape, dtype) - Operand(second)(at, shape, dtype);
    if (isCount)
      return select(isLess(0, abs(gap)), 1, gap);
    return std::isinf(p) && maximumSkipsNan ? select(isNan(gap), 0, gap) : gap;
  });
  // The largest of no gaps is 0.
  return std::isinf(p) ? mapElements(b, norms, dtype, [](Scalar x) { return max(x, 0); }) : norms;
}
const Op kCdist({"cdist(Tensor x1, Tensor x2, float p=2.0, int? compute_mode=None) -> Tensor",
                 "_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor",
                 "_euclidean_dist(Tensor x1, Tensor x2) -> Tensor"},
                {dtypes("x1", kFloats), dtypes("x2", kFloats), ranks("x1", 2), ranks("x2", 2)},
                [](Builder &b, const Tensor &x1, const Tensor &x2, double p) {
                  sameSize(b, x1.shape().back(), x2.shape().back());
                  return rowDistances(b, unsqueeze(b, x1, -2),
                                      unsqueeze(b, convert(b, x2, x1.dtype()), -3), p, true);
                });

/// The distances between all rows, then those above the diagonal, in row-major order.
Tensor distancesBetweenRows(Builder &b, const Tensor &self, double p) {
  Expr rows = self.size(0);
  Tensor all = rowDistances(b, unsqueeze(b, self, 1), self, p, false);
  return b.scatter(
      Combine::Replace, {floorDiv(rows * max(rows - 1, 0), 2)}, self.dtype(),
      [&](const Index &) { return Scalar::real(0, self.dtype()); }, all.shape(),
      [&](const Index &at) {
        Expr before = at[0] * rows - floorDiv(at[0] * (at[0] + 1), 2);
        return Builder::Update{{before + at[1] - at[0] - 1}, all(at), holds(isLess(at[0], at[1]))};
      });
}
const Op kPdist(spell({"pdist", "_pdist_forward"}, {"(Tensor self, float p=2.0) -> Tensor"}),
                {dtypes("self", kFloats), ranks("self", 2, 2)}, distancesBetweenRows);

Tensor cosineSimilarity(Builder &b, const Tensor &x1, const Tensor &x2, int64_t dim, Number eps) {
  // The operands are broadcast first, so a 0-d one counts like any other.
  DType dtype = promoteTypes(x1.dtype(), x2.dtype());
  DType wide = computeType(dtype);
  Shape shape = broadcastShapes(b, x1.shape(), x2.shape());
  Reduction rows(shape, {dim}, false);
  auto unit = [&](const Tensor &x) {
    Tensor whole = expand(b, convert(b, x, wide), shape);
    Tensor norms = normOf(b, rows, wide, 2, whole);
    return b.map(shape, wide, [&](const Index &at) {
      return whole(at) / max(norms(rows.resultIndex(at)), eps.as(wide));
    });
  };
  Tensor first = unit(x1);
  Tensor second = unit(x2);
  return rows.apply(b, Combine::Sum, dtype,
                    [&](const Index &at) { return first(at) * second(at); });
}
const Op kCosineSimilarity(
    "cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
    {outputDTypes(0, kFloats)}, cosineSimilarity);

} // namespace
} // namespace pumice::ops
