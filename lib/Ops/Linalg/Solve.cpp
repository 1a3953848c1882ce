// Inverses, general systems and determinants.
#include "Common/Constants.h"
#include "Linalg/Elimination.h"

#include <cmath>

namespace pumice::ops {
namespace {

Tensors invertWithInfo(Builder &b, const Tensor &matrices, bool checks) {
  MatrixBatch batch = MatrixBatch::of(b, {matrices});
  Tensor squares = batch.stackedSquares(matrices);
  Expr side = squares.size(1);
  auto [inverse, info] =
      solveSystems(b, squares, identityMatrices(b, squares.size(0), side, side, squares.dtype()));
  return {batch.unstacked(checks ? checkedBy(b, inverse, info, kSingularMatrix) : inverse),
          batch.unstacked(info)};
}

} // namespace

Tensor inverseOf(Builder &b, const Tensor &matrices) {
  return invertWithInfo(b, matrices, true)[0];
}

namespace {

const std::initializer_list<Constraint> kMatricesNamedA = {dtypes("A", kFactorable), ranks("A", 2)};

const Op kInverse({"linalg_inv(Tensor A) -> Tensor", "inverse(Tensor self) -> Tensor"},
                  kMatricesNamedA, inverseOf);
const Op kInverseWithInfo(
    "linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
    kMatricesNamedA, invertWithInfo);

/// The solution, the LU factors, the pivots and the info.
Tensors solveWithFactors(Builder &b, const Tensor &matrices, const Tensor &given, bool left,
                         bool checks, const Recorded &recorded) {
  // Where the ranks leave it open, the sizes at export decided whether B holds vectors.
  bool hasVectors = given.rank() == 1 || recorded.shapes.at(0).size() < matrices.rank();
  require(left || !hasVectors, "B holds vectors, and left is False");
  Tensor sides = hasVectors ? unsqueeze(b, given, -1) : given;
  MatrixBatch batch = MatrixBatch::of(b, {matrices, sides});
  auto oriented = [&](const Tensor &stack) { return left ? stack : transposed(b, stack); };
  auto [values, info] =
      solveSystems(b, oriented(batch.stackedSquares(matrices)), oriented(batch.stacked(sides)));
  Tensor solution =
      batch.unstacked(oriented(checks ? checkedBy(b, values, info, kSingularMatrix) : values));

  MatrixBatch own = MatrixBatch::of(b, {matrices});
  LuFactors factors = factorLu(b, own.stackedSquares(matrices), true);
  return {
      hasVectors ? selectAt(b, solution, -1, 0) : solution, own.unstacked(factors.packed),
      own.unstacked(factors.pivots),
      own.unstacked(own.shape() == batch.shape() ? info : firstZeroDiagonal(b, factors.packed))};
}
const std::initializer_list<Constraint> kSystemOperands = {dtypes("A", kFactorable), ranks("A", 2),
                                                           ranks("B", 1)};
const Op kSolveWithFactors("_linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, "
                           "bool check_errors=False) "
                           "-> (Tensor result, Tensor LU, Tensor pivots, Tensor info)",
                           kSystemOperands, solveWithFactors);
const Op kSolveWithInfo("linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, "
                        "bool check_errors=False) -> (Tensor result, Tensor info)",
                        kSystemOperands,
                        [](Builder &b, const Tensor &matrices, const Tensor &sides, bool left,
                           bool checks, const Recorded &recorded) {
                          Tensors all =
                              solveWithFactors(b, matrices, sides, left, checks, recorded);
                          return Tensors{all.front(), all.back()};
                        });
const Op kSolve("linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor", kSystemOperands,
                [](Builder &b, const Tensor &matrices, const Tensor &sides, bool left,
                   const Recorded &recorded) {
                  return solveWithFactors(b, matrices, sides, left, true, recorded)[0];
                });

/// What a decomposed export calls after an operator that gives an info.
Results checkInfo(Builder &b, const Tensor &info, const std::string &function) {
  Scalar fails =
      Reduction(info.shape(), {}, false).apply(b, Combine::Max, DType::Bool, [&](const Index &at) {
        return cast(info(at), DType::Bool);
      })({});
  std::optional<bool> known = knownTruth(b, fails);
  b.guard(negation(known ? Expr(*known) : b.read(fails)),
          concat(function, ": a matrix is ",
                 function.ends_with("cholesky") ? "not positive-definite" : "singular"));
  return {};
}
const Op kCheckInfo("_linalg_check_errors(Tensor info, str api_name, *, bool is_matrix) -> ()",
                    {dtypes("info", {DType::I32})}, checkInfo);

/// A determinant is the product of U's diagonal, negated for each swap of rows. As in PyTorch,
/// the factors are those of the transpose.
class Determinants {
public:
  Determinants(Builder &b, const Tensor &matrices)
      : b_(b), batch_(MatrixBatch::of(b, {matrices})),
        factors_(factorLu(b, transposed(b, batch_.stackedSquares(matrices)), true)) {}

  Tensor values() const {
    return fold(Combine::Product, [](Scalar x) { return x; });
  }
  Tensor signs() const {
    return fold(Combine::Product, [](Scalar x) {
      return cast(isLess(0, x), x.type()) - cast(isLess(x, 0), x.type());
    });
  }
  Tensor logarithms() const {
    return fold(Combine::Sum, [](Scalar x) { return log(abs(x)); });
  }
  Tensors withFactors(Tensors results) const {
    results.insert(results.end(),
                   {batch_.unstacked(factors_.packed), batch_.unstacked(factors_.pivots)});
    return results;
  }

private:
  Tensor fold(Combine combine, const std::function<Scalar(Scalar factor)> &term) const {
    const Tensor &packed = factors_.packed;
    return batch_.unstacked(b_.reduce(combine, {packed.size(0)}, packed.dtype(), {packed.size(1)},
                                      [&](const Index &at, const Index &step) {
                                        Scalar factor = packed({at[0], step[0], step[0]});
                                        Scalar stays = isEqual(factors_.pivots({at[0], step[0]}),
                                                               Scalar::of(step[0] + 1, DType::I32));
                                        return term(select(stays, factor, -factor));
                                      }));
  }

  Builder &b_;
  MatrixBatch batch_;
  LuFactors factors_;
};

const Op kDeterminant({"_linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)",
                       "linalg_det(Tensor A) -> Tensor", "det(Tensor self) -> Tensor"},
                      kMatricesNamedA, [](Builder &b, const Tensor &matrices) {
                        Determinants determinants(b, matrices);
                        return determinants.withFactors({determinants.values()});
                      });
const Op kSignedLogDeterminant(
    {"_linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor pivots)",
     "linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)",
     "slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)"},
    kMatricesNamedA, [](Builder &b, const Tensor &matrices) {
      Determinants determinants(b, matrices);
      return determinants.withFactors({determinants.signs(), determinants.logarithms()});
    });
const Op kLogDeterminant("logdet(Tensor self) -> Tensor",
                         {dtypes("self", kFactorable), ranks("self", 2)},
                         [](Builder &b, const Tensor &self) {
                           Determinants determinants(b, self);
                           Tensor signs = determinants.signs();
                           Tensor logarithms = determinants.logarithms();
                           return b.map(signs.shape(), self.dtype(), [&](const Index &at) {
                             return select(isLess(signs(at), 0), NAN, logarithms(at));
                           });
                         });

} // namespace
} // namespace pumice::ops
