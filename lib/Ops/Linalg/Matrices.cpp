#include "Linalg/Matrices.h"

#include "Common/Products.h"

namespace pumice::ops {

MatrixBatch MatrixBatch::of(Builder &b, const Tensors &matrices) {
  Shape batch;
  for (const Tensor &each : matrices) {
    require(each.dtype() == matrices[0].dtype(), "its matrices are ", matrices[0].dtype(), " and ",
            each.dtype());
    batch = broadcastShapes(b, batch, axesOf(each.shape(), 0, each.rank() - 2));
  }
  return {b, batch};
}

Tensor MatrixBatch::stacked(const Tensor &tensor, size_t ownAxes) const {
  Shape own = axesFrom(tensor.shape(), tensor.rank() - ownAxes);
  return reshape(b_, expand(b_, tensor, joined(batch_, own)), joined({product(batch_)}, own));
}

Tensor MatrixBatch::stackedSquares(const Tensor &matrices) const {
  Tensor all = stacked(matrices);
  b_.guard(isEqual(all.size(1), all.size(2)), "the matrices must be square");
  Expr side = sameSize(b_, all.size(1), all.size(2));
  return view(b_, all, {all.size(0), side, side}, [](const Index &at) { return at; });
}

Tensor MatrixBatch::unstacked(const Tensor &stack) const {
  return reshape(b_, stack, joined(batch_, axesFrom(stack.shape(), 1)));
}

Tensor mapMatrices(Builder &b, const Shape &shape, DType dtype, const MatrixElement &element) {
  return b.map(shape, dtype, [&](const Index &at) { return element(at[0], at[1], at[2]); });
}

Tensor identityMatrices(Builder &b, Expr count, Expr rows, Expr columns, DType dtype) {
  return mapMatrices(b, {count, rows, columns}, dtype,
                     [](Expr, Expr row, Expr column) { return holds(isEqual(row, column)); });
}

Tensor transposed(Builder &b, const Tensor &stack) { return transpose(b, stack, -2, -1); }

Tensor multiplied(Builder &b, const Tensor &lhs, const Tensor &rhs) {
  return matmul(b, lhs, rhs, lhs.dtype());
}

Tensor mirrored(Builder &b, const Tensor &stack, bool upper) {
  return mapMatrices(b, stack.shape(), stack.dtype(), [&](Expr item, Expr row, Expr column) {
    return select(holds(upper ? isLess(row, column) : isLess(column, row)),
                  stack({item, row, column}), stack({item, column, row}));
  });
}

Tensor triangleOf(Builder &b, const Tensor &stack, bool upper, bool unit) {
  return mapMatrices(b, stack.shape(), stack.dtype(), [&](Expr item, Expr row, Expr column) {
    Scalar element = select(holds(upper ? isAtMost(row, column) : isAtMost(column, row)),
                            stack({item, row, column}), 0);
    return unit ? select(holds(isEqual(row, column)), 1, element) : element;
  });
}

Tensor magnitudesOf(Builder &b, const Tensor &stack) {
  Tensor largest =
      Reduction(stack.shape(), {1, 2}, false)
          .apply(b, Combine::Max, stack.dtype(), [&](const Index &at) { return abs(stack(at)); });
  return mapElements(b, largest, stack.dtype(), [](Scalar x) {
    int64_t exponentBits = x.type() == DType::F32 ? int64_t{0xFF} << 23 : int64_t{0x7FF} << 52;
    Scalar power = bitcast(bitcast(x) & exponentBits);
    return select(isEqual(power, 0) | isInfinite(power), 1, power);
  });
}

double epsilonOf(DType dtype) {
  return dtype == DType::F64 ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
}

Tensor firstBadDiagonal(Builder &b, const Tensor &stack,
                        const std::function<Scalar(Scalar element)> &isBad) {
  Scalar none = identityOf(Combine::Min, DType::I32);
  Tensor first =
      b.reduce(Combine::Min, {stack.size(0)}, DType::I32, {min(stack.size(1), stack.size(2))},
               [&](const Index &at, const Index &along) {
                 return select(isBad(stack({at[0], along[0], along[0]})),
                               Scalar::of(along[0] + 1, DType::I32), none);
               });
  return mapElements(b, first, DType::I32,
                     [&](Scalar place) { return select(isEqual(place, none), 0, place); });
}

Tensor firstZeroDiagonal(Builder &b, const Tensor &stack) {
  return firstBadDiagonal(b, stack, [](Scalar element) { return isEqual(element, 0); });
}

Tensor checkedBy(Builder &b, const Tensor &stack, const Tensor &info, const std::string &what) {
  return b.map(stack.shape(), stack.dtype(), [&](const Index &at) {
    return b.check(stack(at), isEqual(cast(info({at[0]}), DType::I32), 0), what);
  });
}

} // namespace pumice::ops
