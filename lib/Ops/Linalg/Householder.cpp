#include "Linalg/Householder.h"

#include "Common/Iterate.h"
#include "Linalg/Triangular.h"

namespace pumice::ops {
namespace {

/// Clears the column `step` below the diagonal. The state is the matrices and their taus.
Tensors reflectColumn(Builder &b, const Tensors &state, Expr step) {
  const Tensor &before = state[0];
  DType dtype = before.dtype();
  // Of that part of the column with each column, and so with itself.
  Tensor dots =
      b.reduce(Combine::Sum, {before.size(0), before.size(2)}, dtype, {before.size(1)},
               [&](const Index &at, const Index &row) {
                 return select(holds(isLess(step, row[0])),
                               before({at[0], row[0], step}) * before({at[0], row[0], at[1]}), 0);
               });
  // A smaller sum of squares may have lost terms, and the reflection would not be orthogonal.
  double smallest = dtype == DType::F64 ? 1e-290 : 1e-30;
  auto isClear = [&](Expr item) { return isLess(dots({item, step}), smallest); };
  auto head = [&](Expr item) { return before({item, step, step}); };
  auto newHead = [&](Expr item) {
    return -copySign(sqrt(head(item) * head(item) + dots({item, step})), head(item));
  };
  auto tau = [&](Expr item) { return (newHead(item) - head(item)) / newHead(item); };

  auto element = [&](Expr item, Expr row, Expr column) {
    Scalar old = before({item, row, column}), gap = head(item) - newHead(item);
    Scalar isHead = holds(isEqual(row, step));
    Scalar direction = select(isHead, 1, before({item, row, step}) / gap);
    Scalar projection = before({item, step, column}) + dots({item, column}) / gap;
    Scalar reflected =
        select(holds(isEqual(column, step)), select(isHead, newHead(item), direction),
               old - tau(item) * direction * projection);
    return select(holds(isAtMost(step, min(row, column))) & ~isClear(item), reflected, old);
  };
  return {mapMatrices(b, before.shape(), dtype, element),
          b.map(state[1].shape(), dtype, [&](const Index &at) {
            return select(holds(isEqual(at[1], step)) & ~isClear(at[0]), tau(at[0]), state[1](at));
          })};
}

/// The reflections' product applied to `operand`, as I - V T V^T: a few matrix products, however
/// many reflections there are.
Tensor applyReflections(Builder &b, const Reflections &reflections, const Tensor &operand,
                        bool transposes) {
  const Tensor &taus = reflections.taus;
  Tensor directions =
      triangleOf(b, narrow(b, reflections.packed, 2, 0, taus.size(1)), false, /*unit=*/true);
  Tensor overlaps = multiplied(b, transposed(b, directions), directions);
  Tensor coupling =
      mapMatrices(b, overlaps.shape(), taus.dtype(), [&](Expr item, Expr row, Expr column) {
        return taus({item, row}) * overlaps({item, row, column});
      });
  Tensor inverse = invertTriangle(b, {.stack = coupling, .upper = true, .unit = true});
  Tensor mixing =
      mapMatrices(b, inverse.shape(), taus.dtype(), [&](Expr item, Expr row, Expr column) {
        if (transposes)
          std::swap(row, column);
        return inverse({item, row, column}) * taus({item, column});
      });
  Tensor shares = multiplied(b, mixing, multiplied(b, transposed(b, directions), operand));
  return combined(b, ScalarOp::Sub, operand, multiplied(b, directions, shares));
}

} // namespace

Tensor Reflections::firstColumns(Builder &b, Expr columns) const {
  return applyReflections(
      b, *this, identityMatrices(b, packed.size(0), packed.size(1), columns, packed.dtype()),
      false);
}

Reflections reflectToTriangle(Builder &b, const Tensor &stack) {
  Tensor magnitudes = magnitudesOf(b, stack);
  Tensor scaled = b.map(stack.shape(), stack.dtype(),
                        [&](const Index &at) { return stack(at) / magnitudes({at[0]}); });
  Expr steps = min(stack.size(1), stack.size(2));
  Tensors done = iterate(b, steps, {scaled, full(b, {stack.size(0), steps}, stack.dtype(), {})}, {},
                         reflectColumn);
  return {b.map(stack.shape(), stack.dtype(),
                [&](const Index &at) {
                  return done[0](at) *
                         select(holds(isAtMost(at[1], at[2])), magnitudes({at[0]}), 1);
                }),
          done[1]};
}

namespace {

Tensors factorQr(Builder &b, const Tensor &matrices, const std::string &mode) {
  require(mode == "reduced" || mode == "complete" || mode == "r", "mode is \"", mode, "\"");
  MatrixBatch batch = MatrixBatch::of(b, {matrices});
  Reflections reflections = reflectToTriangle(b, batch.stacked(matrices));
  Expr inner = mode == "complete" ? reflections.packed.size(1) : reflections.taus.size(1);
  return {mode == "r" ? full(b, {0}, matrices.dtype(), {})
                      : batch.unstacked(reflections.firstColumns(b, inner)),
          batch.unstacked(triangleOf(b, narrow(b, reflections.packed, 1, 0, inner), true))};
}
const Op kQr("linalg_qr(Tensor A, str mode=\"reduced\") -> (Tensor Q, Tensor R)",
             {dtypes("A", kFactorable), ranks("A", 2)}, factorQr);
const Op kLegacyQr("qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)",
                   {dtypes("self", kFactorable), ranks("self", 2)},
                   [](Builder &b, const Tensor &self, bool some) {
                     return factorQr(b, self, some ? "reduced" : "complete");
                   });
const Op kPackedQr("geqrf(Tensor self) -> (Tensor a, Tensor tau)",
                   {dtypes("self", kFactorable), ranks("self", 2)},
                   [](Builder &b, const Tensor &self) {
                     MatrixBatch batch = MatrixBatch::of(b, {self});
                     auto [packed, taus] = reflectToTriangle(b, batch.stacked(self));
                     return Tensors{batch.unstacked(packed), batch.unstacked(taus)};
                   });

const Op
    kHouseholderProduct({"linalg_householder_product(Tensor input, Tensor tau) -> Tensor",
                         "orgqr(Tensor self, Tensor input2) -> Tensor"},
                        {dtypes("input", kFactorable), ranks("input", 2), ranks("tau", 1)},
                        [](Builder &b, const Tensor &input, const Tensor &taus) {
                          MatrixBatch batch = MatrixBatch::of(b, {input});
                          Reflections reflections{batch.stacked(input), batch.stacked(taus, 1)};
                          return batch.unstacked(reflections.firstColumns(b, input.shape().back()));
                        });

Tensor multiplyByQ(Builder &b, const Tensor &packed, const Tensor &taus, const Tensor &other,
                   bool left, bool transposes) {
  if (!left)
    return transposed(b, multiplyByQ(b, packed, taus, transposed(b, other), true, !transposes));
  MatrixBatch batch = MatrixBatch::of(b, {packed, other});
  return batch.unstacked(applyReflections(b, {batch.stacked(packed), batch.stacked(taus, 1)},
                                          batch.stacked(other), transposes));
}
const Op kMultiplyByQ("ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, "
                      "bool transpose=False) -> Tensor",
                      {dtypes("self", kFactorable), ranks("self", 2), ranks("input2", 1),
                       ranks("input3", 2)},
                      multiplyByQ);

} // namespace
} // namespace pumice::ops
