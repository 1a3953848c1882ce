// Singular values, the eigenvalues of symmetric matrices, and what follows from them.
#include "Linalg/SingularValues.h"

#include "Common/Compose.h"
#include "Linalg/Householder.h"
#include "Linalg/Jacobi.h"
#include "pumice/Symbolic/Analysis.h"

#include <cmath>

namespace pumice::ops {
namespace {

constexpr const char *kNoConvergence =
    "the algorithm failed to converge, as it does for a matrix with non-finite values";
/// So many columns cost little even if there are fewer rows.
constexpr int64_t kFewColumns = 16;
constexpr int64_t kFewRows = 256;

/// The first `count` positions of the last axis, in the order that `order` gives for each matrix.
Tensor columnsInOrder(Builder &b, const Tensor &stack, const Tensor &order, Expr count) {
  size_t last = stack.rank() - 1;
  return view(b, stack, replaced(stack.shape(), last, count), [&](const Index &at) {
    return replaced(at, last, indirectIndex(order({at[0], at[last]}), stack.size(last)));
  });
}

/// A = left diag(values) right^T.
struct Svd {
  Tensor left;
  Tensor values;
  Tensor right;
};

/// Right for any shape, but its time grows with the cube of the columns.
Svd decomposeByColumns(Builder &b, const Tensor &stack, bool full, Expr shorter) {
  Expr rows = stack.size(1), columns = stack.size(2);
  Diagonalized turned = diagonalize(b, stack, false);
  Tensor lengths = normOf(b, {stack.shape(), {1}, false}, stack.dtype(), 2, turned.scaled);
  Tensor order = b.sort(lengths.shape(), 1, true, lengths);
  Tensor values = combined(b, ScalarOp::Mul, columnsInOrder(b, lengths, order, shorter),
                           unsqueeze(b, turned.magnitudes, 1));
  // Dividing by the lengths would leave no direction for a singular value of 0.
  Reflections reflections = reflectToTriangle(b, columnsInOrder(b, turned.scaled, order, shorter));
  Tensor directions = reflections.firstColumns(b, full ? rows : shorter);
  Tensor left = b.map(directions.shape(), stack.dtype(), [&](const Index &at) {
    Scalar isFlipped = isLess(reflections.packed.loadOrZero({at[0], at[2], at[2]}), 0);
    return select(isFlipped, -directions(at), directions(at));
  });
  Tensor right = columnsInOrder(b, turned.basis, order, full ? columns : shorter);
  auto checked = [&](const Tensor &part) {
    return checkedBy(b, part, turned.failures, kNoConvergence);
  };
  return {checked(left), checked(values), checked(right)};
}

/// The sweeps pass over a matrix some ten times as often as QR does, so a long one is shortened.
Svd decomposeTall(Builder &b, const Tensor &stack, bool full, Expr shorter) {
  Expr rows = stack.size(1), columns = stack.size(2);
  if (full || provably(isAtMost(rows, kFewRows)) || provably(isAtMost(rows, 2 * columns)) ||
      provably(isAtMost(columns, kMostColumnsUntested)))
    return decomposeByColumns(b, stack, full, shorter);
  Reflections reflections = reflectToTriangle(b, stack);
  Tensor triangle = triangleOf(b, narrow(b, reflections.packed, 1, 0, shorter), true);
  Svd svd = decomposeByColumns(b, triangle, false, shorter);
  return {multiplied(b, reflections.firstColumns(b, shorter), svd.left), svd.values, svd.right};
}

Svd decomposeSingular(Builder &b, const Tensor &stack, bool full) {
  Expr count = stack.size(0), rows = stack.size(1), columns = stack.size(2);
  Expr shorter = min(rows, columns);
  int64_t mostRows = upperBound(rows).value_or(Interval::kNoUpper);
  int64_t mostColumns = upperBound(columns).value_or(Interval::kNoUpper);
  if (provably(isAtMost(columns, rows)) || mostColumns <= std::min(mostRows, kFewColumns))
    return decomposeTall(b, stack, full, shorter);
  if (provably(isAtMost(rows, columns)) || mostRows <= kFewColumns) {
    Svd other = decomposeTall(b, transposed(b, stack), full, shorter);
    return {other.right, other.values, other.left};
  }

  // Only the call says which side is shorter.
  auto ifWide = [&](const Tensor &wide, const Tensor &tall, Expr height, Expr width) {
    return b.map({count, height, width}, stack.dtype(), [&](const Index &at) {
      return select(holds(isLess(rows, columns)), wide.loadOrZero(at), tall.loadOrZero(at));
    });
  };
  Tensor upright = ifWide(transposed(b, stack), stack, max(rows, columns), shorter);
  Svd svd = decomposeTall(b, upright, full, shorter);
  return {ifWide(svd.right, svd.left, rows, full ? rows : shorter), svd.values,
          ifWide(svd.left, svd.right, columns, full ? columns : shorter)};
}

const std::initializer_list<Constraint> kSvdOperand = {dtypes("A", kFactorable), ranks("A", 2)};
const std::initializer_list<Constraint> kMatricesNamedSelf = {dtypes("self", kFactorable),
                                                              ranks("self", 2)};

Tensors factorSvd(Builder &b, const Tensor &matrices, bool isFull, bool givesVectors) {
  MatrixBatch batch = MatrixBatch::of(b, {matrices});
  Svd svd = decomposeSingular(b, batch.stacked(matrices), isFull);
  Tensor nothing = full(b, {0}, matrices.dtype(), {});
  return {givesVectors ? batch.unstacked(svd.left) : nothing, batch.unstacked(svd.values),
          givesVectors ? batch.unstacked(transposed(b, svd.right)) : nothing};
}
Tensor singularValuesOf(Builder &b, const Tensor &matrices) {
  return factorSvd(b, matrices, false, false)[1];
}
const Op kSvdIfAsked("_linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, *, "
                     "str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
                     kSvdOperand, factorSvd);
const Op kSvd("linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) "
              "-> (Tensor U, Tensor S, Tensor Vh)",
              kSvdOperand, [](Builder &b, const Tensor &matrices, bool isFull) {
                return factorSvd(b, matrices, isFull, true);
              });
const Op kSingularValues("linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor", kSvdOperand,
                         singularValuesOf);
const Op kLegacySvd("svd(Tensor self, bool some=True, bool compute_uv=True) "
                    "-> (Tensor U, Tensor S, Tensor V)",
                    kMatricesNamedSelf,
                    [](Builder &b, const Tensor &self, bool some, bool givesVectors) {
                      Tensors parts = factorSvd(b, self, !some || !givesVectors, true);
                      parts[2] = transposed(b, parts[2]);
                      if (!givesVectors)
                        for (size_t part : {0, 2})
                          parts[part] = full(b, parts[part].shape(), self.dtype(), {});
                      return parts;
                    });

Tensors eigenOfSymmetric(Builder &b, const Tensor &matrices, const std::string &triangle,
                         bool givesVectors) {
  MatrixBatch batch = MatrixBatch::of(b, {matrices});
  Tensor stack = mirrored(b, batch.stackedSquares(matrices), triangle == "U" || triangle == "u");
  Expr side = stack.size(1);
  Diagonalized turned = diagonalize(b, stack, true);
  Tensor values = b.map({stack.size(0), side}, stack.dtype(), [&](const Index &at) {
    return turned.scaled({at[0], at[1], at[1]}) * turned.magnitudes({at[0]});
  });
  Tensor order = b.sort(values.shape(), 1, false, values);
  auto finished = [&](const Tensor &part) {
    return batch.unstacked(
        checkedBy(b, columnsInOrder(b, part, order, side), turned.failures, kNoConvergence));
  };
  return {finished(values),
          givesVectors ? finished(turned.basis) : full(b, {0}, stack.dtype(), {})};
}
const Op kEigenOfSymmetric({"_linalg_eigh(Tensor A, str UPLO=\"L\", bool compute_v=True) "
                            "-> (Tensor eigenvalues, Tensor eigenvectors)",
                            "linalg_eigh(Tensor self, str UPLO=\"L\") "
                            "-> (Tensor eigenvalues, Tensor eigenvectors)",
                            "linalg_eigvalsh(Tensor self, str UPLO=\"L\") -> Tensor"},
                           kSvdOperand, eigenOfSymmetric);

using Tolerance = std::optional<Operand>;

/// A decomposition that knows which of its singular values count as zero.
class TruncatedSvd {
public:
  TruncatedSvd(Builder &b, const Tensor &self, const Tolerance &absolute, const Tolerance &relative,
               bool symmetric)
      : b_(b), batch_(b, batchWith(b, self, {absolute, relative})),
        svd_(decomposeSingular(
            b, symmetric ? mirrored(b, batch_.stackedSquares(self), false) : batch_.stacked(self),
            false)),
        cutoffs_(cutoffsFor(absolute, relative)) {}

  Tensor rank() const {
    return batch_.unstacked(Reduction(svd_.values.shape(), {1}, false)
                                .apply(b_, Combine::Sum, DType::I64, [&](const Index &at) {
                                  return cast(counts(at[0], at[1]), DType::I64);
                                }));
  }

  Tensor pseudoInverse() const {
    Tensor divided = b_.map(svd_.right.shape(), svd_.right.dtype(), [&](const Index &at) {
      return select(counts(at[0], at[2]), svd_.right(at) / svd_.values({at[0], at[2]}), 0);
    });
    return batch_.unstacked(multiplied(b_, divided, transposed(b_, svd_.left)));
  }

private:
  static Shape batchWith(Builder &b, const Tensor &self, const std::vector<Tolerance> &tolerances) {
    Shape batch = axesOf(self.shape(), 0, self.rank() - 2);
    for (const Tolerance &tolerance : tolerances)
      if (tolerance)
        batch = broadcastShapes(b, batch, tolerance->shape());
    return batch;
  }

  Tensor cutoffsFor(const Tolerance &absolute, const Tolerance &relative) const {
    DType dtype = svd_.values.dtype();
    auto perMatrix = [&](const Tolerance &given) {
      return batch_.stacked(toTensor(b_, given.value_or(Number()), dtype), 0);
    };
    Tensor floors = perMatrix(absolute), shares = perMatrix(relative);
    Scalar usual = epsilonOf(dtype) * Scalar::of(max(svd_.left.size(1), svd_.right.size(1)), dtype);
    return b_.map(floors.shape(), dtype, [&](const Index &at) {
      Scalar share = relative ? shares(at) : select(isLess(0, floors(at)), 0, usual);
      return max(floors(at), share * svd_.values.loadOrZero({at[0], 0}));
    });
  }

  Scalar counts(Expr item, Expr position) const {
    return isLess(cutoffs_({item}), svd_.values({item, position}));
  }

  Builder &b_;
  MatrixBatch batch_;
  Svd svd_;
  Tensor cutoffs_;
};

const Op kPseudoInverse(
    {"linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None, "
     "bool hermitian=False) -> Tensor",
     "linalg_pinv.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, "
     "bool hermitian=False) -> Tensor"},
    kMatricesNamedSelf,
    [](Builder &b, const Tensor &self, const Tolerance &absolute, const Tolerance &relative,
       bool symmetric) {
      return TruncatedSvd(b, self, absolute, relative, symmetric).pseudoInverse();
    });
const Op kPseudoInverseByRatio(
    {"linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor",
     "linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor",
     "pinverse(Tensor self, float rcond=1e-15) -> Tensor"},
    kMatricesNamedSelf, [](Builder &b, const Tensor &self, const Operand &ratio, bool symmetric) {
      return TruncatedSvd(b, self, {}, ratio, symmetric).pseudoInverse();
    });
const Op kMatrixRank(
    {"linalg_matrix_rank.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, "
     "bool hermitian=False) -> Tensor",
     "linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, Tensor? rtol=None, "
     "bool hermitian=False) -> Tensor"},
    kMatricesNamedSelf,
    [](Builder &b, const Tensor &self, const Tolerance &absolute, const Tolerance &relative,
       bool symmetric) { return TruncatedSvd(b, self, absolute, relative, symmetric).rank(); });
const Op kMatrixRankAbove(
    {"linalg_matrix_rank(Tensor self, float tol, bool hermitian=False) -> Tensor",
     "linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> Tensor"},
    kMatricesNamedSelf, [](Builder &b, const Tensor &self, const Operand &cutoff, bool symmetric) {
      return TruncatedSvd(b, self, cutoff, Number(), symmetric).rank();
    });

const Op kNuclearNorm("nuclear_norm(Tensor self, bool keepdim=False) -> Tensor",
                      {dtypes("self", kFactorable), ranks("self", 2, 2)},
                      [](Builder &b, const Tensor &self, bool keepdim) {
                        return singularValueNorm(b, Combine::Sum, self, {0, 1}, keepdim);
                      });
const Op
    kNuclearNormAlong("nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False) -> Tensor",
                      kMatricesNamedSelf,
                      [](Builder &b, const Tensor &self, const Ints &dims, bool keepdim) {
                        return singularValueNorm(b, Combine::Sum, self, dims, keepdim);
                      });

/// The norm of the matrix times that of its inverse, which is infinite if there is none.
Tensor conditionByInverse(Builder &b, const Tensor &self, std::string_view norm,
                          const Passed &order) {
  FullPrecision precise(b);
  Tensors inverse = applyOperator(b, "aten.linalg_inv_ex.default", {self});
  auto isSingular = [&](const Index &at) {
    return ~isEqual(inverse[1](axesOf(at, 0, self.rank() - 2)), 0);
  };
  Tensor finite = b.map(self.shape(), self.dtype(),
                        [&](const Index &at) { return select(isSingular(at), 0, inverse[0](at)); });
  Tensor ratio = combined(b, ScalarOp::Mul, applyOperator(b, norm, {self, order})[0],
                          applyOperator(b, norm, {finite, order})[0]);
  return b.map(ratio.shape(), self.dtype(), [&](const Index &at) {
    return select(isSingular(at) | isNan(ratio(at)), infinityLike(ratio(at)), ratio(at));
  });
}

Tensor conditionNumber(Builder &b, const Tensor &self, std::optional<double> given) {
  double order = given.value_or(2);
  if (self.numel() == 0)
    return full(b, axesOf(self.shape(), 0, self.rank() - 2), self.dtype(), {});
  if (std::abs(order) != 2)
    return conditionByInverse(b, self, "aten.linalg_matrix_norm.default",
                              Number{Expr::real(order)});
  Tensor values = singularValuesOf(b, self);
  return combined(b, ScalarOp::Div, selectAt(b, values, -1, order > 0 ? 0 : -1),
                  selectAt(b, values, -1, order > 0 ? -1 : 0));
}
const Op kCondition("linalg_cond(Tensor self, Scalar? p=None) -> Tensor", kMatricesNamedSelf,
                    conditionNumber);
const Op kNamedCondition("linalg_cond.p_str(Tensor self, str p) -> Tensor", kMatricesNamedSelf,
                         [](Builder &b, const Tensor &self, const std::string &order) {
                           return conditionByInverse(b, self, "aten.linalg_matrix_norm.str_ord",
                                                     order);
                         });

} // namespace

Tensor singularValueNorm(Builder &b, Combine combine, const Tensor &self, const Ints &dims,
                         bool keepdim) {
  require(dims.size() == 2, "dim has ", dims.size(), " items, not 2");
  require(kFactorable.contains(self.dtype()), "singular values need f32 or f64, not ",
          self.dtype());
  Ints order = firstAxes(self.rank());
  for (int64_t dim : dims) {
    auto axis = static_cast<int64_t>(wrapAxis(dim, self.rank()));
    std::erase(order, axis);
    order.push_back(axis);
  }
  Tensor values = singularValuesOf(b, permute(b, self, order));
  Tensor norms = Reduction(values.shape(), {-1}, false).apply(b, combine, self.dtype(), values);
  // Those of an empty matrix are 0.
  norms = mapElements(b, norms, self.dtype(), [&](Scalar norm) {
    return select(holds(isEqual(values.shape().back(), 0)), 0, norm);
  });
  return reshape(b, norms, Reduction(self.shape(), dims, keepdim).shape());
}

} // namespace pumice::ops
