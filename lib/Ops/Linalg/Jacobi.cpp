#include "Linalg/Jacobi.h"

#include "Common/Iterate.h"

namespace pumice::ops {
namespace {

constexpr int64_t kMostSweeps = 40;

/// Works on the matrices with their bases below them, since both have their columns turned.
class JacobiSweeps {
public:
  JacobiSweeps(const Tensor &stack, bool symmetric)
      : count_(stack.size(0)), rows_(stack.size(1)), columns_(stack.size(2)),
        rounds_(max(roundUp(columns_, 2) - 1, 1)), dtype_(stack.dtype()), symmetric_(symmetric) {}

  /// Turns each pair of columns once.
  Tensors sweep(Builder &b, const Tensor &work) const {
    return iterate(b, rounds_, {work}, {}, [&](Builder &here, const Tensors &state, Expr round) {
      return Tensors{turned(here, state[0], rotationsFor(here, state[0], round), round)};
    });
  }

  /// For each matrix, whether it is further than `tolerance` from the goal.
  Tensor strays(Builder &b, const Tensor &work, double tolerance, bool countsNan) const {
    Tensor top = narrow(b, work, 1, 0, rows_);
    Tensor gram = symmetric_ ? top : multiplied(b, transposed(b, top), top);
    return Reduction(gram.shape(), {1, 2}, false)
        .apply(b, Combine::Max, DType::Bool, [&](const Index &at) {
          Scalar larger = max(abs(gram({at[0], at[1], at[1]})), abs(gram({at[0], at[2], at[2]})));
          // The largest element of the matrix is near 1.
          Scalar limit = tolerance * (symmetric_ ? max(larger, 1) : max(larger, sqrt(larger)));
          Scalar isFar = holds(isLess(at[1], at[2])) & isLess(limit, abs(gram(at)));
          return countsNan ? isFar | isNan(gram(at)) | isInfinite(gram(at)) : isFar;
        });
  }

private:
  /// As in a round-robin tournament. With an odd number of columns, one sits out as its own.
  Expr partnerOf(Expr column, Expr round) const {
    Expr partner =
        select(isEqual(column, rounds_), round,
               select(isEqual(column, round), rounds_, mod(2 * round + rounds_ - column, rounds_)));
    return select(isLess(partner, columns_), partner, column);
  }

  /// [count, columns, 2]: the sine by which each column takes of its partner, and 1 - cosine.
  Tensor rotationsFor(Builder &b, const Tensor &work, Expr round) const {
    auto otherColumn = [&](const Index &at) {
      return select(isEqual(at[2], 0), at[1], partnerOf(at[1], round));
    };
    Shape shape{count_, columns_, 2};
    // The Gram matrix's elements for each column with itself, and with its partner.
    Tensor gram = symmetric_
                      ? view(b, work, shape,
                             [&](const Index &at) { return replaced(at, 2, otherColumn(at)); })
                      : b.reduce(Combine::Sum, shape, dtype_, {rows_},
                                 [&](const Index &at, const Index &row) {
                                   return work({at[0], row[0], at[1]}) *
                                          work({at[0], row[0], otherColumn(at)});
                                 });
    // The square of anything smaller would underflow.
    double smallest = dtype_ == DType::F64 ? 1e-150 : 1e-18;
    return mapMatrices(b, shape, dtype_, [&](Expr item, Expr column, Expr part) {
      Expr partner = partnerOf(column, round);
      Expr first = min(column, partner), second = max(column, partner);
      Scalar low = gram({item, first, 0}), high = gram({item, second, 0});
      Scalar shared = gram({item, first, 1}), gap = high - low;
      Scalar tangent = 2 * shared / (gap + copySign(sqrt(gap * gap + 4 * shared * shared), gap));
      Scalar noise = max(epsilonOf(dtype_) / 2 * sqrt(abs(low * high)), smallest);
      tangent = select(holds(isLess(first, second)) & isLess(noise, abs(shared)), tangent, 0);
      Scalar secant = sqrt(1 + tangent * tangent), sine = tangent / secant;
      return select(holds(isEqual(part, 0)), select(holds(isEqual(column, first)), -sine, sine),
                    sine * tangent / (secant + 1));
    });
  }

  Tensor turned(Builder &b, const Tensor &work, const Tensor &rotations, Expr round) const {
    return mapMatrices(b, work.shape(), dtype_, [&](Expr item, Expr row, Expr column) {
      // As a correction, so that a small angle adds no error.
      auto turn = [&](Expr line, const std::function<Scalar(Expr)> &along) {
        return along(line) + (rotations({item, line, 0}) * along(partnerOf(line, round)) -
                              rotations({item, line, 1}) * along(line));
      };
      auto withColumnsTurned = [&](Expr i, Expr j) {
        return turn(j, [&](Expr line) { return work({item, i, line}); });
      };
      if (!symmetric_)
        return withColumnsTurned(row, column);
      // Both triangles round alike, so the matrix stays symmetric.
      Expr own = min(row, rows_ - 1);
      Scalar bothSides = turn(min(own, column),
                              [&](Expr line) { return withColumnsTurned(line, max(own, column)); });
      return select(holds(isLess(row, rows_)), bothSides, withColumnsTurned(row, column));
    });
  }

  Expr count_;
  Expr rows_;
  Expr columns_;
  Expr rounds_;
  DType dtype_;
  bool symmetric_;
};

} // namespace

Diagonalized diagonalize(Builder &b, const Tensor &stack, bool symmetric) {
  DType dtype = stack.dtype();
  Expr rows = stack.size(1), columns = stack.size(2);
  Tensor magnitudes = magnitudesOf(b, stack);
  Tensor work = mapMatrices(
      b, {stack.size(0), rows + columns, columns}, dtype, [&](Expr item, Expr row, Expr column) {
        return select(holds(isLess(row, rows)), stack({item, row, column}) / magnitudes({item}),
                      Scalar::of(isEqual(row - rows, column), dtype));
      });

  JacobiSweeps jacobi(stack, symmetric);
  auto sweep = [&](Builder &here, const Tensors &state, Expr) {
    return jacobi.sweep(here, state[0]);
  };
  auto unfinished = [&](Builder &here, const Tensors &state, Expr) {
    Tensor each = jacobi.strays(here, state[0], 4 * epsilonOf(dtype), false);
    return Reduction(each.shape(), {}, false).apply(here, Combine::Max, DType::Bool, each)({});
  };
  std::optional<int64_t> known = columns.constant();
  if (known && *known <= kMostColumnsUntested) {
    int64_t sweeps = *known <= 2 ? *known : *known + (dtype == DType::F64 ? 4 : 2);
    work = iterate(b, sweeps, {work}, {}, sweep)[0];
  } else {
    work = iterateWhile(b, kMostSweeps, {work}, {}, unfinished, sweep)[0];
  }
  return {narrow(b, work, 1, 0, rows), narrow(b, work, 1, rows, columns), magnitudes,
          jacobi.strays(b, work, 256 * epsilonOf(dtype), true)};
}

} // namespace pumice::ops
