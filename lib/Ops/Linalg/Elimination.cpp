#include "Linalg/Elimination.h"

#include "Common/Iterate.h"

namespace pumice::ops {
namespace {

constexpr int kPivotRowBits = 24;
constexpr int64_t kPivotRowMask = (int64_t{1} << kPivotRowBits) - 1;

/// The first row from `step` on with the largest element in that column. The row's number rides in
/// the low bits of the magnitude, so that one reduction finds it.
Tensor choosePivots(Builder &b, const Tensor &stack, Expr step) {
  Tensor keys = b.reduce(Combine::Max, {stack.size(0)}, DType::I64, {stack.size(1)},
                         [&](const Index &at, const Index &row) {
                           Scalar bits = bitcast(abs(stack({at[0], row[0], step})));
                           bits = bits.type() == DType::I32
                                      ? cast(bits, DType::I64) << kPivotRowBits
                                      : bits & ~kPivotRowMask;
                           return select(holds(isAtMost(step, row[0])),
                                         bits | Scalar::of(kPivotRowMask - row[0], DType::I64),
                                         identityOf(Combine::Max, DType::I64));
                         });
  return mapElements(b, keys, DType::I64,
                     [](Scalar key) { return kPivotRowMask - (key & kPivotRowMask); });
}

/// Clears a column for each step, below the diagonal or on both sides of it, and keeps the
/// multipliers there.
LuFactors eliminate(Builder &b, const Tensor &stack, Expr steps, bool swapsRows, bool clearsAbove) {
  Expr rows = stack.size(1);
  b.guard(isAtMost(rows, kPivotRowMask), "a matrix must have fewer than 2^24 rows");
  auto clearColumn = [&](Builder &here, const Tensors &state, Expr step) {
    const Tensor &before = state[0];
    const Tensor &pivots = state[1];
    Scalar diagonal = Scalar::of(step, DType::I32);
    MaybeTensor chosen;
    if (swapsRows)
      chosen = convert(here, choosePivots(here, before, step), DType::I32);
    auto pivotOf = [&](Expr item) { return chosen ? (*chosen)({item}) : diagonal; };
    auto element = [&](Expr item, Expr row, Expr column) {
      Expr pivot = step, source = row;
      if (chosen) {
        Scalar own = Scalar::of(row, DType::I32);
        Scalar swapped = select(isEqual(own, diagonal), pivotOf(item),
                                select(isEqual(own, pivotOf(item)), diagonal, own));
        pivot = indirectIndex(pivotOf(item), rows);
        source = indirectIndex(swapped, rows);
      }
      Scalar head = before({item, pivot, step});
      Scalar multiplier = before({item, source, step}) / select(isEqual(head, 0), 1, head);
      Scalar old = before({item, source, column});
      Scalar cleared = select(holds(isEqual(column, step)), multiplier,
                              old - multiplier * before({item, pivot, column}));
      Expr changes = clearsAbove ? negation(isEqual(row, step)) : isLess(step, row);
      return select(holds(both(changes, isAtMost(step, column))), cleared, old);
    };
    return Tensors{mapMatrices(here, before.shape(), before.dtype(), element),
                   here.map(pivots.shape(), DType::I32, [&](const Index &at) {
                     return select(holds(isEqual(at[1], step)), pivotOf(at[0]) + 1, pivots(at));
                   })};
  };
  Tensors done =
      iterate(b, steps, {stack, full(b, {stack.size(0), steps}, DType::I32, {})}, {}, clearColumn);
  return {done[0], done[1]};
}

} // namespace

LuFactors factorLu(Builder &b, const Tensor &stack, bool swapsRows) {
  return eliminate(b, stack, min(stack.size(1), stack.size(2)), swapsRows, false);
}

/// Gauss-Jordan elimination needs no substitution afterwards, which would double the steps.
Solution solveSystems(Builder &b, const Tensor &squares, const Tensor &rightSides) {
  Expr side = squares.size(2);
  b.guard(isEqual(side, rightSides.size(1)), "both sides must have as many rows");
  Tensor diagonal = eliminate(b, cat(b, {squares, rightSides}, 2), side, true, true).packed;
  return {mapMatrices(b, rightSides.shape(), squares.dtype(),
                      [&](Expr item, Expr row, Expr column) {
                        return diagonal({item, row, side + column}) / diagonal({item, row, row});
                      }),
          firstZeroDiagonal(b, diagonal)};
}

} // namespace pumice::ops
