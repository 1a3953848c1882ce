#include "Linalg/Triangular.h"

#include "pumice/Symbolic/Analysis.h"

namespace pumice::ops {
namespace {

constexpr int64_t kLargestTriangle = 1 << 15;

/// From the inverses of the diagonal blocks of `size` rows, [count, blocks, rows, columns], gives
/// those of blocks twice as large: the corner of [[A, 0], [C, D]]^-1 is -D^-1 C A^-1.
Tensor joinInverseBlocks(Builder &b, const Tensor &lower, const Tensor &blocks, int64_t size) {
  Expr side = lower.size(1), width = blocks.size(3);
  Expr height = max(min(side - size, size), 0);
  Shape corners{lower.size(0), ceilDiv(side, 2 * size), height, width};
  Tensor partial = b.contract(
      corners, lower.dtype(), {width},
      [&](const Index &at, const Index &inner) {
        Expr start = 2 * size * at[1];
        return lower.loadOrZero({at[0], start + size + at[2], start + inner[0]});
      },
      [&](const Index &at, const Index &inner) {
        return blocks({at[0], 2 * at[1], inner[0], at[3]});
      });
  Tensor corner = b.contract(
      corners, lower.dtype(), {height},
      [&](const Index &at, const Index &inner) {
        return blocks.loadOrZero({at[0], 2 * at[1] + 1, at[2], inner[0]});
      },
      [&](const Index &at, const Index &inner) { return partial(replaced(at, 2, inner[0])); });
  Expr joint = min(side, 2 * size);
  return b.map({corners[0], corners[1], joint, joint}, lower.dtype(), [&](const Index &at) {
    Expr half = floorDiv(at[2], size);
    Scalar own = blocks.loadOrZero({at[0], 2 * at[1] + half, mod(at[2], size), mod(at[3], size)});
    return select(holds(isEqual(half, floorDiv(at[3], size))), own,
                  0 - corner.loadOrZero(replaced(at, 2, at[2] - size)));
  });
}

} // namespace

/// Doubling takes log n rounds of matrix products, where substitution would take n dispatches.
Tensor invertTriangle(Builder &b, const Triangle &triangle) {
  if (triangle.upper)
    return transposed(b, invertTriangle(b, triangle.flipped(b)));
  const Tensor &lower = triangle.stack;
  Expr side = lower.size(1);
  b.guard(isAtMost(side, kLargestTriangle),
          concat("a triangular matrix may have at most ", kLargestTriangle, " rows"));
  Tensor blocks = b.map({lower.size(0), side, 1, 1}, lower.dtype(), [&](const Index &at) {
    return triangle.unit ? Scalar::real(1, lower.dtype()) : 1 / lower({at[0], at[1], at[1]});
  });
  int64_t largest = std::min(upperBound(side).value_or(kLargestTriangle), kLargestTriangle);
  for (int64_t size = 1; size < largest; size *= 2)
    blocks = joinInverseBlocks(b, lower, blocks, size);
  return view(b, blocks, lower.shape(), [](const Index &at) { return inserted(at, 1, 0); });
}

/// One step of refinement makes the residual as small as substitution's.
Tensor solveTriangle(Builder &b, const Triangle &triangle, const Tensor &rightSides) {
  Tensor inverse = invertTriangle(b, triangle);
  Tensor guess = multiplied(b, inverse, rightSides);
  Tensor reached =
      multiplied(b, triangleOf(b, triangle.stack, triangle.upper, triangle.unit), guess);
  Tensor correction = multiplied(b, inverse, combined(b, ScalarOp::Sub, rightSides, reached));
  return b.map(guess.shape(), guess.dtype(), [&](const Index &at) {
    return guess(at) + select(isNan(correction(at)), 0, correction(at));
  });
}

namespace {

Tensor solveTriangular(Builder &b, const Tensor &self, const Tensor &sides, bool upper, bool left,
                       bool unit) {
  MatrixBatch batch = MatrixBatch::of(b, {self, sides});
  Triangle triangle{batch.stackedSquares(self), upper, unit};
  if (left)
    return batch.unstacked(solveTriangle(b, triangle, batch.stacked(sides)));
  return batch.unstacked(
      transposed(b, solveTriangle(b, triangle.flipped(b), transposed(b, batch.stacked(sides)))));
}
const Op kSolveTriangular("linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, "
                          "bool left=True, bool unitriangular=False) -> Tensor",
                          {dtypes("self", kFactorable), ranks("self", 2), ranks("B", 2)},
                          solveTriangular);

const Op kTriangularSolve(
    "triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, "
    "bool unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)",
    {dtypes("self", kFactorable), ranks("self", 2), ranks("A", 2)},
    [](Builder &b, const Tensor &sides, const Tensor &matrices, bool upper, bool transposes,
       bool unit) {
      MatrixBatch batch = MatrixBatch::of(b, {sides, matrices});
      return Tensors{solveTriangular(b, transposes ? transposed(b, matrices) : matrices, sides,
                                     upper != transposes, true, unit),
                     batch.unstacked(batch.stacked(matrices))};
    });

} // namespace
} // namespace pumice::ops
