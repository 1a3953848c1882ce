// The matrix exponential: halve the matrix until its series is short, then square the sum as often.
#include "Common/Iterate.h"
#include "Linalg/Matrices.h"

#include <cmath>
#include <numbers>

namespace pumice::ops {
namespace {

/// The series up to the 19th power, as a polynomial in the 4th, which takes 7 products.
Tensor exponentialSeries(Builder &b, const Tensor &stack) {
  constexpr int kGroup = 4;
  constexpr int kTerms = 20;
  Tensors powers{identityMatrices(b, stack.size(0), stack.size(1), stack.size(2), stack.dtype()),
                 stack};
  while (powers.size() <= kGroup)
    powers.push_back(multiplied(b, powers.back(), stack));
  Tensor sum = full(b, stack.shape(), stack.dtype(), {});
  for (int first = kTerms - kGroup; first >= 0; first -= kGroup) {
    Tensor higher = first + kGroup == kTerms ? sum : multiplied(b, sum, powers.back());
    sum = b.map(stack.shape(), stack.dtype(), [&](const Index &at) {
      Scalar total = higher(at);
      for (int power = kGroup; power-- > 0;)
        total = total + powers[power](at) * (1 / std::tgamma(first + power + 1));
      return total;
    });
  }
  return sum;
}

Tensor matrixExponential(Builder &b, const Tensor &self) {
  DType dtype = self.dtype();
  // The largest norm at which the series is exact to the last bit, and the most halvings to it.
  double reach = dtype == DType::F64 ? 1 : 2;
  int64_t mostHalvings = dtype == DType::F64 ? 1022 : 126;
  MatrixBatch batch = MatrixBatch::of(b, {self});
  Tensor stack = batch.stackedSquares(self);
  Tensor sums = normOf(b, {stack.shape(), {1}, false}, dtype, 1, stack);
  Tensor norms = Reduction(sums.shape(), {1}, false).apply(b, Combine::Max, dtype, sums);
  Tensor halvings = mapElements(b, norms, dtype, [&](Scalar norm) {
    Scalar count = min(ceil(log(norm / reach) * std::numbers::log2e), mostHalvings);
    return select(isLess(reach, norm) & ~isInfinite(norm), count, 0);
  });
  Tensor small = b.map(stack.shape(), dtype,
                       [&](const Index &at) { return stack(at) * pow(0.5, halvings({at[0]})); });

  auto needsSquaring = [&](const Tensors &state, Expr item, Expr round) {
    return isLess(Scalar::of(round, dtype), state[1]({item}));
  };
  auto unfinished = [&](Builder &here, const Tensors &state, Expr round) {
    return Reduction(halvings.shape(), {}, false)
        .apply(here, Combine::Max, DType::Bool,
               [&](const Index &at) { return needsSquaring(state, at[0], round); })({});
  };
  auto square = [&](Builder &here, const Tensors &state, Expr round) {
    Tensor squared = multiplied(here, state[0], state[0]);
    return Tensors{here.map(stack.shape(), dtype, [&](const Index &at) {
      return select(needsSquaring(state, at[0], round), squared(at), state[0](at));
    })};
  };
  Tensor result = iterateWhile(b, mostHalvings, {exponentialSeries(b, small)}, {halvings},
                               unfinished, square)[0];
  return batch.unstacked(result);
}
const Op kMatrixExponential(spell({"linalg_matrix_exp", "matrix_exp"}, {"(Tensor self) -> Tensor"}),
                            {dtypes("self", kFactorable), ranks("self", 2)}, matrixExponential);

} // namespace
} // namespace pumice::ops
