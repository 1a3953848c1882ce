// The LU and Cholesky factorizations, and solving with their factors.
#include "Common/Iterate.h"
#include "Linalg/Elimination.h"
#include "Linalg/Triangular.h"

namespace pumice::ops {
namespace {

Tensors luWithInfo(Builder &b, const Tensor &matrices, bool swapsRows, bool checks) {
  MatrixBatch batch = MatrixBatch::of(b, {matrices});
  auto [packed, pivots] = factorLu(b, batch.stacked(matrices), swapsRows);
  Tensor info = firstZeroDiagonal(b, packed);
  return {batch.unstacked(checks ? checkedBy(b, packed, info, kSingularMatrix) : packed),
          batch.unstacked(pivots), batch.unstacked(info)};
}
const Op kLuWithInfo("linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) "
                     "-> (Tensor LU, Tensor pivots, Tensor info)",
                     {dtypes("A", kFactorable), ranks("A", 2)}, luWithInfo);
const Op kLuFactor("linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)",
                   {dtypes("A", kFactorable), ranks("A", 2)},
                   [](Builder &b, const Tensor &matrices, bool swapsRows) {
                     return luWithInfo(b, matrices, swapsRows, true);
                   });

/// [count, rows]: where each row lies after the swaps of `pivots`.
Tensor placesAfterSwaps(Builder &b, const Tensor &pivots, Expr rows) {
  Tensor places = b.map({pivots.size(0), rows}, DType::I32,
                        [](const Index &at) { return Scalar::of(at[1], DType::I32); });
  auto swapRows = [&](Builder &here, const Tensors &state, Expr step) {
    return Tensors{here.map(places.shape(), DType::I32, [&](const Index &at) {
      Scalar place = state[0](at), own = Scalar::of(step, DType::I32);
      Scalar other = state[1]({at[0], step}) - 1;
      other = here.check(other, isAtMost(0, other) & isLess(other, Scalar::of(rows, DType::I32)),
                         "a pivot must be from 1 to the number of rows");
      return select(isEqual(place, own), other, select(isEqual(place, other), own, place));
    })};
  };
  return iterate(b, pivots.size(1), {places}, {pivots}, swapRows)[0];
}

Tensors unpackLu(Builder &b, const Tensor &factors, const Tensor &pivots, bool unpacksData,
                 bool unpacksPivots) {
  MatrixBatch batch = MatrixBatch::of(b, {factors});
  Tensor packed = batch.stacked(factors);
  Expr rows = packed.size(1), steps = min(rows, packed.size(2));
  Tensors results(3, full(b, {0}, factors.dtype(), {}));
  if (unpacksPivots) {
    Tensor places = placesAfterSwaps(b, batch.stacked(pivots, 1), rows);
    results[0] = batch.unstacked(mapMatrices(
        b, {packed.size(0), rows, rows}, factors.dtype(), [&](Expr item, Expr row, Expr column) {
          return isEqual(places({item, row}), Scalar::of(column, DType::I32));
        }));
  }
  if (unpacksData) {
    results[1] = batch.unstacked(triangleOf(b, narrow(b, packed, 2, 0, steps), false, true));
    results[2] = batch.unstacked(triangleOf(b, narrow(b, packed, 1, 0, steps), true));
  }
  return results;
}
const Op kUnpackLu("lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, "
                   "bool unpack_pivots=True) -> (Tensor P, Tensor L, Tensor U)",
                   {dtypes("LU_data", kFloats), ranks("LU_data", 2),
                    dtypes("LU_pivots", {DType::I32}), ranks("LU_pivots", 1)},
                   unpackLu);
const Op kLu("linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)",
             {dtypes("A", kFactorable), ranks("A", 2)},
             [](Builder &b, const Tensor &matrices, bool swapsRows) {
               Tensors factors = luWithInfo(b, matrices, swapsRows, false);
               return unpackLu(b, factors[0], factors[1], true, swapsRows);
             });

Tensor solveWithLu(Builder &b, const Tensor &factors, const Tensor &pivots, const Tensor &given,
                   bool left, bool adjoint) {
  if (!left)
    return transposed(b, solveWithLu(b, factors, pivots, transposed(b, given), true, !adjoint));
  MatrixBatch batch = MatrixBatch::of(b, {factors, given});
  Tensor packed = batch.stackedSquares(factors), sides = batch.stacked(given);
  Expr rows = sameSize(b, packed.size(1), sides.size(1));
  Tensor places = placesAfterSwaps(b, batch.stacked(pivots, 1), rows);
  auto pickRows = [&](const Tensor &stack, const Tensor &chosen) {
    return view(b, stack, stack.shape(), [&](const Index &at) {
      return replaced(at, 1, indirectIndex(chosen({at[0], at[1]}), rows));
    });
  };
  Triangle lower{packed, false, true}, upper{packed, true};
  if (adjoint)
    return batch.unstacked(pickRows(
        solveTriangle(b, lower.flipped(b), solveTriangle(b, upper.flipped(b), sides)), places));
  // Sorting a permutation inverts it.
  Tensor swapped = pickRows(sides, b.sort(places.shape(), 1, false, places));
  return batch.unstacked(solveTriangle(b, upper, solveTriangle(b, lower, swapped)));
}
const Op kSolveWithLu("linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, "
                      "bool adjoint=False) -> Tensor",
                      {dtypes("LU", kFactorable), ranks("LU", 2), dtypes("pivots", {DType::I32}),
                       ranks("pivots", 1), ranks("B", 2)},
                      solveWithLu);

/// Without swaps, a symmetric matrix is L D L^T, where D is the diagonal of its U.
Tensors choleskyWithInfo(Builder &b, const Tensor &self, bool upper, bool checks) {
  MatrixBatch batch = MatrixBatch::of(b, {self});
  Tensor packed = factorLu(b, mirrored(b, batch.stackedSquares(self), upper), false).packed;
  Tensor info = firstBadDiagonal(b, packed, [](Scalar pivot) { return ~isLess(0, pivot); });
  Tensor factor =
      mapMatrices(b, packed.shape(), self.dtype(), [&](Expr item, Expr row, Expr column) {
        if (!upper)
          std::swap(row, column);
        return select(holds(isAtMost(row, column)),
                      packed({item, row, column}) / sqrt(packed({item, row, row})), 0);
      });
  if (checks)
    factor = checkedBy(b, factor, info, "the matrix is not positive-definite");
  return {batch.unstacked(factor), batch.unstacked(info)};
}
const std::initializer_list<Constraint> kCholeskyOperand = {dtypes("self", kFactorable),
                                                            ranks("self", 2)};
const Op kCholeskyWithInfo("linalg_cholesky_ex(Tensor self, *, bool upper=False, "
                           "bool check_errors=False) -> (Tensor L, Tensor info)",
                           kCholeskyOperand, choleskyWithInfo);
const Op kCholesky({"linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor",
                    "cholesky(Tensor self, bool upper=False) -> Tensor"},
                   kCholeskyOperand, [](Builder &b, const Tensor &self, bool upper) {
                     return choleskyWithInfo(b, self, upper, true)[0];
                   });

Triangle lowerFactor(Builder &b, const Tensor &stack, bool upper) {
  return {upper ? transposed(b, stack) : stack};
}

const Op kCholeskySolve("cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor",
                        {dtypes("self", kFactorable), ranks("self", 2), ranks("input2", 2)},
                        [](Builder &b, const Tensor &sides, const Tensor &factor, bool upper) {
                          MatrixBatch batch = MatrixBatch::of(b, {sides, factor});
                          Triangle lower = lowerFactor(b, batch.stackedSquares(factor), upper);
                          return batch.unstacked(solveTriangle(
                              b, lower.flipped(b), solveTriangle(b, lower, batch.stacked(sides))));
                        });
const Op kCholeskyInverse("cholesky_inverse(Tensor self, bool upper=False) -> Tensor",
                          kCholeskyOperand, [](Builder &b, const Tensor &factor, bool upper) {
                            MatrixBatch batch = MatrixBatch::of(b, {factor});
                            Triangle lower = lowerFactor(b, batch.stackedSquares(factor), upper);
                            Tensor inverse = invertTriangle(b, lower);
                            return batch.unstacked(
                                checkedBy(b, multiplied(b, transposed(b, inverse), inverse),
                                          firstZeroDiagonal(b, lower.stack), kSingularMatrix));
                          });

} // namespace
} // namespace pumice::ops
