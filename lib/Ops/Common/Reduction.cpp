#include "Common/Reduction.h"

#include "Common/Pointwise.h"
#include "Common/Shapes.h"
#include "Elementwise/Families.h"

#include <cmath>

namespace pumice::ops {
namespace {

/// What both forms of softmax compute along an axis.
class Exponentials {
public:
  Exponentials(Builder &b, const Tensor &self, int64_t dim)
      : self_(self), rows_(self.shape(), {dim}, false),
        largest_(rows_.apply(b, Combine::Max, computeType(self.dtype()), self)),
        sum_(rows_.apply(b, Combine::Sum, largest_.dtype(),
                         [&](const Index &at) { return exp(shifted(at)); })) {}

  Scalar largest(const Index &at) const { return largest_(rows_.resultIndex(at)); }
  Scalar shifted(const Index &at) const { return self_(at) - largest(at); }
  Scalar sum(const Index &at) const { return sum_(rows_.resultIndex(at)); }

private:
  Tensor self_;
  Reduction rows_;
  Tensor largest_;
  Tensor sum_;
};

} // namespace

Reduction::Reduction(Shape input, const Ints &dims, bool keepdim)
    : input_(std::move(input)),
      isReduced_(dims.empty() ? std::vector(input_.size(), true) : axisMask(dims, input_.size())),
      keepdim_(keepdim) {
  for (size_t axis = 0; axis < input_.size(); ++axis) {
    if (isReduced_[axis])
      inner_.push_back(input_[axis]);
    if (!isReduced_[axis] || keepdim_)
      shape_.push_back(isReduced_[axis] ? 1 : input_[axis]);
  }
}

Index Reduction::resultIndex(const Index &at) const {
  Index index;
  for (size_t axis = 0; axis < input_.size(); ++axis)
    if (!isReduced_[axis] || keepdim_)
      index.push_back(isReduced_[axis] ? 0 : at[axis]);
  return index;
}

Expr Reduction::termPosition(const Index &at) const {
  Index index;
  for (size_t axis = 0; axis < input_.size(); ++axis)
    if (isReduced_[axis])
      index.push_back(at[axis]);
  return linearize(index, inner_);
}

Tensor Reduction::apply(Builder &b, Combine combine, DType dtype, const Builder::Body &term) const {
  if (inner_.empty())
    return b.map(shape_, dtype, term);
  return b.reduce(combine, shape_, dtype, inner_, [&](const Index &at, const Index &inner) {
    Index source;
    size_t reduced = 0;
    for (size_t axis = 0; axis < input_.size(); ++axis)
      source.push_back(isReduced_[axis] ? inner[reduced++] : at[keepdim_ ? axis : axis - reduced]);
    return term(source);
  });
}

Tensor sumOver(Builder &b, const Tensor &self, const Ints &dims, bool keepdim,
               std::optional<DType> dtype) {
  DType result = dtype.value_or(sumType(self.dtype()));
  return Reduction(self.shape(), dims, keepdim)
      .apply(b, result == DType::Bool ? Combine::Max : Combine::Sum, result,
             [&](const Index &at) { return Operand(self)(at, self.shape(), result); });
}

Tensor meanOf(Builder &b, const Reduction &reduction, DType dtype, const Builder::Body &term) {
  Tensor sum = reduction.apply(b, Combine::Sum, computeType(dtype), term);
  return b.map(sum.shape(), dtype,
               [&](const Index &at) { return sum(at) / Scalar::of(reduction.count(), dtype); });
}

Tensor normOf(Builder &b, const Reduction &reduction, DType dtype, double p,
              const Builder::Body &term) {
  Combine extreme = p > 0 ? Combine::Max : Combine::Min;
  bool hasRoot = std::isfinite(p) && p != 0 && p != 1;
  Tensor total = reduction.apply(b, std::isinf(p) ? extreme : Combine::Sum,
                                 hasRoot ? computeType(dtype) : dtype, [&](const Index &at) {
                                   Scalar x = term(at);
                                   if (p == 0)
                                     return cast(~isEqual(x, 0), x.type());
                                   return powerOf(p == 2 ? x : abs(x), hasRoot ? p : 1);
                                 });
  if (!hasRoot)
    return total;
  return b.map(total.shape(), dtype, [&](const Index &at) { return powerOf(total(at), 1 / p); });
}

Tensor distance(Builder &b, const Tensor &first, const Tensor &second, double p, Number eps,
                const Ints &dims, bool keepdim) {
  DType given = resultType({first, second});
  DType dtype = floatingType(given);
  Shape shape = broadcastShapes(b, first.shape(), second.shape());
  return normOf(b, {shape, dims, keepdim}, dtype, p, [&](const Index &at) {
    Scalar gap = cast(Operand(first)(at, shape, given) - Operand(second)(at, shape, given),
                      computeType(dtype));
    return eps.constant() == 0 ? gap : gap + eps.as(dtype);
  });
}

Moments momentsOf(Builder &b, const Tensor &self, const Reduction &reduction) {
  DType wide = computeType(self.dtype());
  Tensor mean = meanOf(b, reduction, wide, self);
  return {mean, reduction.apply(b, Combine::Sum, wide, [&](const Index &at) {
            Scalar centred = self(at) - mean(reduction.resultIndex(at));
            return centred * centred;
          })};
}

Tensor softmax(Builder &b, const Tensor &self, int64_t dim, DType dtype, bool zeroMaskedRows) {
  Exponentials row(b, self, dim);
  return b.map(self.shape(), dtype, [&](const Index &at) {
    Scalar share = exp(row.shifted(at)) / row.sum(at);
    Scalar lowest = Scalar::real(-std::numeric_limits<double>::infinity(), share.type());
    return zeroMaskedRows ? select(isEqual(row.largest(at), lowest), 0, share) : share;
  });
}

Tensor logSoftmax(Builder &b, const Tensor &self, int64_t dim, DType dtype) {
  Exponentials row(b, self, dim);
  return b.map(self.shape(), dtype,
               [&](const Index &at) { return row.shifted(at) - log(row.sum(at)); });
}

} // namespace pumice::ops
